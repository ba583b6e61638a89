package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/saramapipe/saramapipe/bench/internal/plan"
	"github.com/saramapipe/saramapipe/bench/internal/sink"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

// topic is where a row's records go. Runs share it until one drops it.
type topic interface {
	// ensure creates the topic if there is none.
	ensure(ctx context.Context) error
	name() string
	brokers() []string
	records(ctx context.Context) (int64, error)
	drop(ctx context.Context) error
}

func (l *lab) newTopic(planned plan.Row) topic {
	if planned.Broker == plan.Sink {
		return &sinkTopic{partitions: planned.Load.Partitions}
	}
	return &kafkaTopic{kafka: l.kafka, partitions: planned.Load.Partitions}
}

type kafkaTopic struct {
	kafka      *kafka
	partitions int32
	current    string
}

func (t *kafkaTopic) name() string      { return t.current }
func (t *kafkaTopic) brokers() []string { return t.kafka.brokers }

func (t *kafkaTopic) ensure(ctx context.Context) (err error) {
	if t.current == "" {
		t.current, err = t.kafka.CreateTopic(ctx, kafkatest.Topic{Prefix: "bench", Partitions: t.partitions})
	}
	return err
}

func (t *kafkaTopic) records(ctx context.Context) (int64, error) {
	ends, err := t.kafka.admin.ListEndOffsets(ctx, t.current)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return 0, fmt.Errorf("count the records of %s: %w", t.current, err)
	}
	var sum int64
	ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
	return sum, nil
}

func (t *kafkaTopic) drop(ctx context.Context) error {
	if t.current == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	name := t.current
	t.current = ""
	return t.kafka.DeleteTopic(ctx, name)
}

type sinkTopic struct {
	partitions int32
	broker     *sink.Broker
}

func (t *sinkTopic) name() string      { return sink.Topic }
func (t *sinkTopic) brokers() []string { return []string{t.broker.Addr().String()} }

func (t *sinkTopic) ensure(context.Context) (err error) {
	if t.broker == nil {
		t.broker, err = sink.Start(t.partitions)
	}
	return err
}

func (t *sinkTopic) records(context.Context) (int64, error) { return t.broker.Records(), nil }

func (t *sinkTopic) drop(context.Context) error {
	if t.broker != nil {
		t.broker.Close()
		t.broker = nil
	}
	return nil
}

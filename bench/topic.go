package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
	"github.com/saramapipe/saramapipe/bench/internal/sink"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// topic is where a row's records go. Runs share it until one drops it.
type topic interface {
	// ensure creates the topic if there is none.
	ensure(ctx context.Context) error
	name() string
	brokers() []string
	size(ctx context.Context) (logSize, error)
	drop(ctx context.Context) error
}

// logSize is what one replica of each partition holds. The sink stores no bytes.
type logSize struct{ records, bytes int64 }

func (l *lab) newTopic(planned plan.Row) topic {
	if planned.Broker == plan.Sink {
		return &sinkTopic{load: planned.Load, nodes: max(planned.SinkNodes, 1)}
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

// size counts the records before and after it asks for the bytes, and takes the
// mean, since a client may be writing.
func (t *kafkaTopic) size(ctx context.Context) (logSize, error) {
	before, errBefore := t.records(ctx)
	bytes, errBytes := t.bytes(ctx)
	after, errAfter := t.records(ctx)
	return logSize{records: (before + after) / 2, bytes: bytes}, cmp.Or(errBefore, errBytes, errAfter)
}

func (t *kafkaTopic) bytes(ctx context.Context) (int64, error) {
	var wanted kadm.TopicsSet
	for partition := range t.partitions {
		wanted.Add(t.current, partition)
	}
	brokers, err := t.kafka.admin.DescribeAllLogDirs(ctx, wanted)
	shortest := map[int32]int64{} // of each partition's replicas, since records count once all have them
	brokers.Each(func(dir kadm.DescribedLogDir) {
		err = cmp.Or(err, dir.Err)
		for partition, replica := range dir.Topics[t.current] {
			if size, seen := shortest[partition]; !seen || replica.Size < size {
				shortest[partition] = replica.Size
			}
		}
	})
	if err != nil {
		return 0, fmt.Errorf("find the size of %s: %w", t.current, err)
	}
	var sum int64
	for _, bytes := range shortest {
		sum += bytes
	}
	return sum, nil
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
	load    job.Load
	nodes   int
	cluster *sink.Cluster
}

func (t *sinkTopic) name() string      { return sink.Topic }
func (t *sinkTopic) brokers() []string { return t.cluster.Seeds() }

func (t *sinkTopic) ensure(context.Context) (err error) {
	if t.cluster == nil {
		t.cluster, err = sink.Start(t.load, t.nodes)
	}
	return err
}

func (t *sinkTopic) size(context.Context) (logSize, error) {
	return logSize{records: t.cluster.Records()}, nil
}

func (t *sinkTopic) drop(context.Context) error {
	if t.cluster != nil {
		t.cluster.Close()
		t.cluster = nil
	}
	return nil
}

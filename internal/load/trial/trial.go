// Package trial measures a sarama.AsyncProducer under an open-loop load, and
// audits its log. It is apart from package load so that a worker for another
// client links neither sarama nor a broker.
package trial

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/faultnet"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
	"github.com/saramapipe/saramapipe/internal/load"
)

// Constructor has the signature of sarama.NewAsyncProducer.
type Constructor func(brokers []string, cfg *sarama.Config) (sarama.AsyncProducer, error)

// Trial is a setting in which producers are compared. Each gets a new topic and
// link, acks=all, and round-robin partitioning.
type Trial struct {
	Cluster    *kafkatest.Cluster
	RoundTrip  time.Duration
	Partitions int32
	Stream     load.Stream
}

// Outcome is how one producer did in a trial.
type Outcome struct {
	load.Result
	RequestRate float64 // Produce requests a second, warm-up included
	Audit       audit.Report
}

// Err is nil if every record succeeded and the log passed its audit.
func (o Outcome) Err() error {
	if o.Failed > 0 {
		return errors.Join(fmt.Errorf("%d records failed, the first with: %w", o.Failed, o.FirstError), o.Audit.Err())
	}
	return o.Audit.Err()
}

// Run measures one producer and audits its log. The error says that the trial
// could not be held; the verdict is the outcome's Err.
func (t Trial) Run(ctx context.Context, newProducer Constructor) (_ Outcome, err error) {
	topic, err := t.Cluster.CreateTopic(ctx, kafkatest.Topic{Partitions: t.Partitions})
	if err != nil {
		return Outcome{}, err
	}
	defer func() { err = errors.Join(err, t.Cluster.DeleteTopic(context.WithoutCancel(ctx), topic)) }()
	link := faultnet.NewStreaming(faultnet.Conditions{RoundTrip: t.RoundTrip})
	defer link.Close()

	cfg := sarama.NewConfig()
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, link
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	cfg.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	cfg.Producer.Return.Successes = true
	producer, err := newProducer(t.Cluster.Addrs(), cfg)
	if err != nil {
		return Outcome{}, fmt.Errorf("create the producer: %w", err)
	}

	ledger := audit.NewLedger()
	result, err := Send(ctx, producer, topic, t.Stream, ledger, nil)
	if err != nil {
		return Outcome{}, err
	}
	report, err := ledger.Verify(ctx, t.Cluster.Addrs(), audit.Options{})
	if err != nil {
		return Outcome{}, err
	}
	requestRate := float64(link.Stats().Produces) / t.Stream.Length().Seconds()
	return Outcome{Result: result, RequestRate: requestRate, Audit: report}, nil
}

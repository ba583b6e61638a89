// Package experiment measures a producer under an open-loop load, and
// audits its log. It is apart from package load so that a worker for another
// client links neither sarama nor a broker.
package experiment

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// Constructor makes the producer to measure.
type Constructor func(brokers []string, cfg *sarama.Config) (Producer, error)

// Experiment is a setting in which producers are compared. Each gets a new embedded
// broker and link, acks=all, and round-robin partitioning.
type Experiment struct {
	Link       faultnet.Conditions
	Partitions int32
	Stream     load.Stream
	Codec      sarama.CompressionCodec
	// Records, if set, gives each producer its [Job.Next].
	Records func() (next func() load.Record)
}

// Run measures one producer and audits its log. The error says that the experiment
// could not be held; the verdict is the outcome's Err.
func (e Experiment) Run(ctx context.Context, newProducer Constructor) (Outcome, error) {
	const topic = "experiment"
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(e.Partitions, topic))
	if err != nil {
		return Outcome{}, fmt.Errorf("start the embedded broker: %w", err)
	}
	defer broker.Close()
	link := faultnet.NewStreaming(e.Link)
	defer link.Close()

	cfg := sarama.NewConfig()
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, link
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	cfg.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	cfg.Producer.Return.Successes = true
	cfg.Producer.Compression = e.Codec

	job := Job{Topic: topic, Stream: e.Stream, Ledger: audit.NewLedger()}
	if e.Records != nil {
		job.Next = e.Records()
	}
	connect := func(brokers []string, cfg *sarama.Config) (Producer, error) {
		defer link.Restart() // so that each load meets the same delays, however long its producer took to start
		return newProducer(brokers, cfg)
	}
	outcome, err := Measure(ctx, connect, broker.ListenAddrs(), cfg, job)
	if err != nil {
		return Outcome{}, err
	}
	outcome.Audit, err = job.Ledger.Verify(ctx, broker.ListenAddrs(), audit.Options{})
	return outcome, err
}

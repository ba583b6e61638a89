// Package trial measures a sarama.AsyncProducer under an open-loop load, and
// audits its log. It is apart from package load so that a worker for another
// client links neither sarama nor a broker.
package trial

import (
	"context"
	"errors"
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
	Codec      sarama.CompressionCodec
	// Records, if set, gives each producer its [Job.Next].
	Records func() (next func() load.Record)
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
	cfg.Producer.Compression = t.Codec

	job := Job{Topic: topic, Stream: t.Stream, Ledger: audit.NewLedger()}
	if t.Records != nil {
		job.Next = t.Records()
	}
	outcome, err := Measure(ctx, newProducer, t.Cluster.Addrs(), cfg, job)
	if err != nil {
		return Outcome{}, err
	}
	outcome.Audit, err = job.Ledger.Verify(ctx, t.Cluster.Addrs(), audit.Options{})
	return outcome, err
}

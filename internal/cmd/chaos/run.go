package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/faultnet"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
	"github.com/saramapipe/saramapipe/internal/load"
)

const (
	roundTrip  = 70 * time.Millisecond
	partitions = 12
	recordSize = 100
	// These make 7,500 records a second.
	burstRate = 500
	burstSize = 15
	// stallTimeout is how long a client may accept nothing, or take to finish,
	// before it counts as stuck.
	stallTimeout = time.Minute
)

// brokerProperties make the cluster notice a fault, and recover, in seconds.
var brokerProperties = map[string]string{
	"broker.session.timeout.ms":    "3000",
	"broker.heartbeat.interval.ms": "500",
	"replica.lag.time.max.ms":      "3000",
	"replica.fetch.backoff.ms":     "200",
	// A killed node rereads its log from the last checkpointed segment.
	"log.segment.bytes":                       "4194304",
	"log.flush.offset.checkpoint.interval.ms": "2000",
}

var errStuck = fmt.Errorf("the client accepted nothing for %v", stallTimeout)

func run(ctx context.Context, s settings) (_ result, err error) {
	cluster, err := kafkatest.StartReal(ctx, kafkatest.RealOptions{Version: s.kafkaVersion, Nodes: 3, Properties: brokerProperties})
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	topic, err := cluster.CreateTopic(ctx, kafkatest.Topic{
		Prefix: "chaos", Partitions: partitions, Replication: 3, Configs: map[string]string{"min.insync.replicas": "2"},
	})
	if err != nil {
		return result{}, err
	}
	link := faultnet.New(roundTrip)
	defer link.Close()
	books := newBooks()
	producer, err := clients[s.client](cluster.Addrs(), link, books)
	if err != nil {
		return result{}, fmt.Errorf("create the %s client: %w", s.client, err)
	}
	defer producer.abort()

	progress := newProgress(s.records, s.faults)
	calm := make(chan struct{})
	var faultErr error
	go func() {
		defer close(calm)
		faultErr = saboteur{cluster, link, topic}.run(ctx, s.seed, progress)
	}()
	clientErr := feed(ctx, producer, topic, progress, calm)
	progress.finish()
	<-calm
	elapsed := progress.elapsed()
	if err := errors.Join(faultErr, ctx.Err()); err != nil {
		return result{}, err
	}

	if clientErr == nil {
		draining, cancel := context.WithTimeout(ctx, stallTimeout)
		defer cancel()
		if err := producer.drain(draining); err != nil {
			clientErr = fmt.Errorf("the client did not finish on a healthy cluster: %w", err)
		}
	}
	// The audit comes before any abort, which would answer what is stuck.
	report, err := books.ledger.Verify(ctx, cluster.Addrs(), audit.Options{})
	if err != nil {
		return result{}, err
	}
	return result{
		audit: report, faults: progress.faultCounts(), failures: books.failureCounts(),
		elapsed: elapsed, link: link.Stats(), clientErr: clientErr,
	}, nil
}

// feed sends at a steady rate until calm is closed, catching up after a delay.
func feed(ctx context.Context, producer client, topic string, progress *progress, calm <-chan struct{}) error {
	// Not cancelled on return: franz-go would fail the records that it still holds.
	ctx, giveUp := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(stallTimeout, func() { giveUp(errStuck) })
	defer watchdog.Stop()
	values := load.NewValues(recordSize)
	bursts := load.Schedule{Start: time.Now(), Rate: burstRate}
	for range bursts.Pace(ctx, math.MaxInt) {
		select {
		case <-calm:
			return nil
		default:
		}
		for range burstSize {
			if err := producer.send(ctx, topic, values.Next()); err != nil || ctx.Err() != nil {
				return fmt.Errorf("send: %w", cmp.Or(context.Cause(ctx), err))
			}
		}
		progress.sent(burstSize)
		watchdog.Reset(stallTimeout)
	}
	return fmt.Errorf("send: %w", context.Cause(ctx))
}

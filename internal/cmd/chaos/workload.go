package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/faultnet"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
	"github.com/saramapipe/saramapipe/internal/load"
)

// stallTimeout is how long a client may accept nothing, or take to finish,
// before it counts as stuck.
const stallTimeout = time.Minute

var errStuck = fmt.Errorf("the client accepted nothing for %v", stallTimeout)

// pace is bursts a second, records in each, and their bytes.
type pace struct {
	burstRate             int
	burstSize, recordSize int
}

// workload is one producer, with a topic, a link and books of its own.
type workload struct {
	pace
	topic      string
	partitions int
	link       *faultnet.Link
	books      *books
	producer   client
	err        error // the client got stuck, or refused a record
}

// newWorkload takes over the link, and leaves the producer to the caller.
func newWorkload(ctx context.Context, cluster *kafkatest.Cluster, link *faultnet.Link, partitions int, p pace) (*workload, error) {
	topic, err := cluster.CreateTopic(ctx, kafkatest.Topic{
		Prefix: "chaos", Partitions: int32(partitions), Replication: 3, Configs: map[string]string{"min.insync.replicas": "2"},
	})
	if err != nil {
		link.Close()
		return nil, err
	}
	return &workload{pace: p, topic: topic, partitions: partitions, link: link, books: newBooks()}, nil
}

func (w *workload) close() {
	w.producer.abort()
	w.link.Close()
}

// feed sends at a steady rate until calm is closed, catching up after a delay.
func (w *workload) feed(ctx context.Context, sent func(records int), calm <-chan struct{}) error {
	// Not cancelled on return: franz-go would fail the records that it still holds.
	ctx, giveUp := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(stallTimeout, func() { giveUp(errStuck) })
	defer watchdog.Stop()
	values := load.NewValues(w.recordSize)
	bursts := load.Schedule{Start: time.Now(), Rate: w.burstRate}
	for range bursts.Pace(ctx, math.MaxInt) {
		select {
		case <-calm:
			return nil
		default:
		}
		for range w.burstSize {
			if err := w.producer.send(ctx, w.topic, values.Next()); err != nil || ctx.Err() != nil {
				return fmt.Errorf("send: %w", cmp.Or(context.Cause(ctx), err))
			}
		}
		sent(w.burstSize)
		watchdog.Reset(stallTimeout)
	}
	return fmt.Errorf("send: %w", context.Cause(ctx))
}

// audit waits for the last results and reads the log. It comes before any abort, which
// would answer what is stuck.
func (w *workload) audit(ctx context.Context, brokers []string) (audit.Report, error) {
	if w.err == nil {
		draining, cancel := context.WithTimeout(ctx, stallTimeout)
		defer cancel()
		if err := w.producer.drain(draining); err != nil {
			w.err = fmt.Errorf("the client did not finish on a healthy cluster: %w", err)
		}
	}
	return w.books.ledger.Verify(ctx, brokers, audit.Options{})
}

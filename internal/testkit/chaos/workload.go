package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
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

// job is what each principal's producer does to one topic.
type job struct {
	name       string
	partitions int
	pace
	newLink   func() *faultnet.Link
	newClient func(access, *books) (client, error)
	uploads   bool // it has to meet the faults with early uploads
}

type topic struct {
	name       string
	partitions int
}

func (j job) createTopic(ctx context.Context, cluster *kafkatest.Cluster) (topic, error) {
	name, err := cluster.CreateTopic(ctx, kafkatest.Topic{
		Prefix: j.name, Partitions: int32(j.partitions), Replication: 3, Configs: map[string]string{"min.insync.replicas": "2"},
	})
	return topic{name, j.partitions}, err
}

// workload is one producer, with a link and books of its own.
type workload struct {
	job
	principal
	topic    string
	link     *faultnet.Link
	books    *books
	producer client
	err      error             // the client got stuck, or refused a record
	final    *saramapipe.Stats // from just before its shutdown
}

func startWorkload(ctx context.Context, cluster *kafkatest.Cluster, j job, topic string, p principal) (*workload, error) {
	if err := p.admit(ctx, cluster, topic); err != nil {
		return nil, err
	}
	w := &workload{job: j, principal: p, topic: topic, link: j.newLink(), books: newBooks()}
	var err error
	if w.producer, err = j.newClient(access{cluster.LoginAddrs(), w.link, p}, w.books); err != nil {
		w.link.Close()
		return nil, fmt.Errorf("create the %s producer of %s: %w", j.name, p.user, err)
	}
	return w, nil
}

// stats is nil for the other clients.
func (w *workload) stats() *saramapipe.Stats {
	if c, ours := w.producer.(pipeClient); ours {
		stats := c.producer.Stats()
		return &stats
	}
	return nil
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

// drain waits for the last results.
func (w *workload) drain(ctx context.Context) {
	w.final = w.stats()
	if w.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	if err := w.producer.drain(ctx); err != nil {
		w.err = fmt.Errorf("the client did not finish on a healthy cluster: %w", err)
	}
}

// audit needs every producer of the topic drained.
func (w *workload) audit(ctx context.Context, cluster *kafkatest.Cluster) (producerResult, error) {
	r := producerResult{
		principal: w.principal, job: w.job,
		failures: w.books.failureCounts(), link: w.link.Stats(), stats: w.final, clientErr: w.err,
	}
	var err error
	if r.denials, err = cluster.Denials(w.user); err != nil {
		return r, err
	}
	r.audit, err = w.books.ledger.Verify(ctx, cluster.Addrs(), audit.Options{AllowForeign: true, Limits: w.limits()})
	return r, err
}

package faultnet

import (
	"context"
	"fmt"
	"net"
	"slices"
)

// Stats counts what a link has carried.
type Stats struct {
	Open     int // connections that neither the client nor the link has closed
	Accepted int // connections ever made
	Refused  int // dials failed by Refuse
	Resets   int // connections that the client ended with a TCP reset

	Produces       int   // Produce requests read from the client
	ProduceBytes   int64 // their frames, counted as each begins to pass
	ProduceAnswers int   // answers to them read from brokers, delivered or not
	// DeepestPipeline is the most Produce requests that ever awaited their
	// answers on one connection, as the client saw it.
	DeepestPipeline int
}

// Stats sums the counts of the given brokers.
func (l *Link) Stats(brokers ...string) Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	var sum Stats
	for broker, stats := range l.stats {
		if !selection(brokers).has(broker) {
			continue
		}
		sum.Open += stats.Open
		sum.Accepted += stats.Accepted
		sum.Refused += stats.Refused
		sum.Resets += stats.Resets
		sum.Produces += stats.Produces
		sum.ProduceBytes += stats.ProduceBytes
		sum.ProduceAnswers += stats.ProduceAnswers
		sum.DeepestPipeline = max(sum.DeepestPipeline, stats.DeepestPipeline)
	}
	return sum
}

// Carries reports whether the connection with the given number has yet to end.
func (l *Link) Carries(number int) bool {
	return slices.ContainsFunc(l.connsTo(nil), func(c *conn) bool { return c.number == number })
}

// Wait returns once done is true. It asks again after every frame and every
// change of connections, so done may depend on Stats and on what hooks record.
// It never runs at the same time as a hook.
func (l *Link) Wait(ctx context.Context, done func() bool) error {
	for {
		l.mu.Lock()
		changed := l.changedLocked()
		l.mu.Unlock()

		if l.holds(done) {
			return nil
		}
		select {
		case <-changed:
		case <-l.closing.Done():
			return fmt.Errorf("faultnet: wait: %w", net.ErrClosed)
		case <-ctx.Done():
			return fmt.Errorf("faultnet: still waiting, at %+v: %w", l.Stats(), ctx.Err())
		}
	}
}

func (l *Link) holds(condition func() bool) bool {
	l.observerMu.Lock()
	defer l.observerMu.Unlock()
	return condition()
}

// count applies an event to a broker's stats and wakes whoever waits.
func (l *Link) count(broker string, event func(*Stats)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	event(l.statsLocked(broker))
	l.notifyLocked()
}

func (l *Link) statsLocked(broker string) *Stats {
	if l.stats[broker] == nil {
		l.stats[broker] = new(Stats)
	}
	return l.stats[broker]
}

func (l *Link) changedLocked() <-chan struct{} {
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.changed
}

func (l *Link) notifyLocked() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

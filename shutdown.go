package saramapipe

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// clientPatience bounds the wait for calls that are blocked in the client. They
// cannot be interrupted while they sleep between retries, and end by themselves.
const clientPatience = 2 * time.Second

// lifecycle holds the stages of a producer's end, each closed once.
type lifecycle struct {
	closeOnce, abortOnce sync.Once

	closing      chan struct{} // no more messages are accepted
	aborted      chan struct{} // the unresolved ones have been given up
	disconnected chan struct{} // all of our sockets are closed
	finished     chan struct{} // every callback has returned, and nothing is left
}

func newLifecycle() lifecycle {
	return lifecycle{
		closing:      make(chan struct{}),
		aborted:      make(chan struct{}),
		disconnected: make(chan struct{}),
		finished:     make(chan struct{}),
	}
}

// Shutdown refuses new messages, sends those it has, waits for their callbacks
// and releases everything. With a context that never ends it takes about one
// retry budget at most.
//
// If ctx ends first, the sockets are closed, and Shutdown returns ctx's error.
// The remaining messages then fail with sarama.ErrShuttingDown, which for those
// already sent also matches [ErrOutcomeUnknown]. Their callbacks still run, and
// another call of Shutdown waits for them.
func (p *Producer) Shutdown(ctx context.Context) error {
	p.stopAccepting()
	return p.awaitOrAbort(ctx, p.finished)
}

func (p *Producer) awaitOrAbort(ctx context.Context, finished <-chan struct{}) error {
	err := await(ctx, finished)
	if err != nil {
		p.abort()
		<-p.disconnected
	}
	return err
}

// windDown ends lingering and patience for good, but still takes messages.
func (p *Producer) windDown() {
	p.update(func(time.Time) { p.engine.BeginClose() })
	p.hurry(+1)
}

func (p *Producer) stopAccepting() {
	p.closeOnce.Do(func() {
		p.windDown()
		p.mu.Lock()
		p.closed = true
		p.backlog.wakeWaiters()
		p.mu.Unlock()
		close(p.closing)
	})
}

func (p *Producer) abort() {
	p.stopAccepting()
	p.abortOnce.Do(func() {
		p.update(func(now time.Time) { p.engine.Abort(sarama.ErrShuttingDown, now) })
		close(p.aborted)
	})
}

// live delivers results for as long as the producer exists, and takes it
// through the stages of its end.
func (p *Producer) live() {
	defer close(p.finished)
	var delivery sync.WaitGroup
	stopDelivery := make(chan struct{})
	delivery.Go(func() { p.deliver(stopDelivery) })

	<-p.closing
	p.mu.Lock()
	reported := p.backlog.whenReported()
	p.mu.Unlock()
	select {
	case <-reported:
	case <-p.aborted:
	}
	p.disconnect()

	// Records are parked at this point only after an abort.
	p.topicsMu.RLock()
	topics := slices.Collect(maps.Values(p.topics))
	p.topicsMu.RUnlock()
	for _, t := range topics {
		t.failParked(sarama.ErrShuttingDown)
	}
	p.releaseClient()

	<-reported
	close(stopDelivery)
	delivery.Wait()
}

// disconnect closes every socket. It waits for nothing that the user or a
// broker could hold up.
func (p *Producer) disconnect() {
	defer close(p.disconnected)
	p.mu.Lock()
	p.offline = true
	p.ticker.Stop()
	lanes := slices.Collect(maps.Values(p.lanes))
	p.mu.Unlock()

	p.cancel(sarama.ErrShuttingDown)
	if p.owned != nil {
		p.owned.hangUp()
	}
	for _, l := range lanes {
		l.broker.stop()
	}
	p.keepers.Wait()
	p.settings.metrics.close()
}

// releaseClient closes a client of our own. Calls that are blocked in the
// user's client are left to end with it.
func (p *Producer) releaseClient() {
	if p.owned != nil {
		p.clientCalls.start(p.owned.close)
		p.clientCalls.wait(clientPatience)
	}
}

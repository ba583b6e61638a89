package producer

import (
	"context"
	"sync"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

// lifecycle holds the stages of a producer's end, each closed once.
type lifecycle struct {
	closeOnce, abortOnce sync.Once

	// unaborted ends once the unresolved messages have been given up.
	unaborted context.Context
	giveUp    context.CancelFunc

	closing      chan struct{} // no more messages are accepted
	disconnected chan struct{} // all of our sockets are closed
	delivered    chan struct{} // every callback has returned
	finished     chan struct{} // nothing is left
}

func newLifecycle() lifecycle {
	unaborted, giveUp := context.WithCancel(context.Background())
	return lifecycle{
		unaborted:    unaborted,
		giveUp:       giveUp,
		closing:      make(chan struct{}),
		disconnected: make(chan struct{}),
		delivered:    make(chan struct{}),
		finished:     make(chan struct{}),
	}
}

// Shutdown refuses new messages, and waits for the rest until ctx ends.
func (p *Producer) Shutdown(ctx context.Context) error {
	p.stopAccepting()
	return p.AwaitOrAbort(ctx, p.finished)
}

// BeginClose says that Shutdown is coming. Messages are still accepted.
func (p *Producer) BeginClose() { p.loop.beginClose() }

// Closing is closed once no more messages are accepted.
func (p *Producer) Closing() <-chan struct{} { return p.closing }

// AwaitOrAbort waits for finished. If ctx ends first, it gives up all messages and closes the sockets.
func (p *Producer) AwaitOrAbort(ctx context.Context, finished <-chan struct{}) error {
	err := syncx.Await(ctx, finished)
	if err != nil {
		p.abort()
		<-p.disconnected
	}
	return err
}

func (p *Producer) stopAccepting() {
	p.closeOnce.Do(func() {
		p.loop.beginClose()
		p.loop.stopAdmitting()
		close(p.closing)
	})
}

func (p *Producer) abort() {
	p.stopAccepting()
	p.abortOnce.Do(func() {
		p.loop.abort()
		p.giveUp()
	})
}

// shutdownLoop is the goroutine that takes the producer through the stages of its
// end, so that they go on after a Shutdown has run out of time.
func (p *Producer) shutdownLoop() {
	defer close(p.finished)
	<-p.closing
	// Each of the waits fails only with its context, and then the next stage is due.
	admitted := p.loop.admittedSoFar()
	_ = admitted.Await(p.unaborted)
	p.awaitTxnStep()
	backoffsEnded := p.disconnect()
	p.router.Stop() // It can hold records only after an abort.
	_ = syncx.Await(p.unaborted, backoffsEnded)
	_ = admitted.Await(context.Background())
	close(p.delivered)
	p.deliverers.Wait()
	<-p.settings.Log.Flush()
}

// awaitTxnStep lets a commit that is under way finish, and no other begin. The wait is
// that of sarama's Close for a response.
func (p *Producer) awaitTxnStep() {
	if p.transactor != nil {
		ctx, cancel := context.WithTimeout(p.unaborted, p.settings.RequestTimeout)
		defer cancel()
		_ = p.transactor.calls.Lock(ctx) // If it fails, the step is cut short.
	}
}

// disconnect closes every socket and ends the background goroutines. It waits for
// nothing that the user or a broker could hold up, such as a BackoffFunc.
func (p *Producer) disconnect() (backoffsEnded <-chan struct{}) {
	defer close(p.disconnected)
	conns := p.loop.goOffline()
	backoffsEnded = p.settings.backoffGate.Close()
	p.cancel(sarama.ErrShuttingDown)
	p.loop.control.Close()
	for _, c := range conns {
		c.broker.Stop()
	}
	p.background.Wait()
	p.settings.Metrics.Close()
	return backoffsEnded
}

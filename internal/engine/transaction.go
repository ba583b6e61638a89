package engine

import (
	"slices"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// SetAwaitingTxn holds a partition's new batches from its first record in a
// transaction until AddPartitionsToTxn has succeeded for it. Those already sent are
// resolved as usual.
func (e *Engine[M]) SetAwaitingTxn(p *Partition[M], awaiting bool, now mono.Time) {
	e.now = now
	if p.awaitingTxn = awaiting; awaiting {
		p.stream.OnNewTransaction()
	} else {
		e.pushes++
	}
	p.advance()
}

// FailUnsent fails the batches that have not been sent. Those that have are
// resolved as usual, so that none is still on its way when the abort is.
func (e *Engine[M]) FailUnsent(cause error, now mono.Time) {
	e.now = now
	for _, p := range e.partitions {
		for _, b := range slices.Clone(p.unsent) {
			p.fail(b, cause)
		}
		p.advance()
	}
}

// InFlight returns the number of requests that have not ended.
func (e *Engine[M]) InFlight() (requests int) {
	for _, b := range e.brokerList {
		requests += b.inFlight
	}
	return requests
}

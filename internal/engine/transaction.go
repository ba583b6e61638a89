package engine

import (
	"slices"
	"time"
)

// SetAwaitingTxn holds a partition's new batches from its first record in a
// transaction until AddPartitionsToTxn has succeeded for it. Those already sent are
// resolved as usual.
func (e *Engine[M]) SetAwaitingTxn(p *Partition[M], awaiting bool, now time.Time) {
	e.now = now
	if p.awaitingTxn = awaiting; awaiting {
		p.stream.OnNewTransaction()
	} else {
		e.pushes++
	}
	p.advance()
}

// push ends the wait of each partial batch for its price, at the start of a flush.
func (e *Engine[M]) push() {
	e.pushes++
	for _, p := range e.partitions {
		if len(p.unsent) > 0 {
			p.nextBatchAt = e.now
			p.advance()
		}
	}
}

// mayPush reports whether the next request is not to be paced. The commit waits for a
// transaction's last records, and no others can join them. So a flush gives each connection
// one such request, and one more for each AddPartitionsToTxn that it has to wait for.
func (c *Conn[M]) mayPush() bool {
	e := c.engine
	return e.opts.Transactional && e.flushing && c.pushed != e.pushes
}

// FailUnsent fails the batches that have not been sent. Those that have are
// resolved as usual, so that none is still on its way when the abort is.
func (e *Engine[M]) FailUnsent(cause error, now time.Time) {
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

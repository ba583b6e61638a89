package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/errcode"
)

// This file is what differs under Options.Transactional. There the coordinator
// owns the epoch, and a transaction with one failed record is lost as a whole,
// so nothing is ever renumbered or divided.

// codeConcurrentTransactions says that the previous transaction is still ending.
const codeConcurrentTransactions = 51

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

// InFlight returns the number of flights that have not ended.
func (e *Engine[M]) InFlight() (flights int) {
	for _, b := range e.brokerList {
		flights += b.inFlight
	}
	return flights
}

// changeEpoch has every partition take up the new identity, once the answers
// to batches that expired on the wire are in.
func (e *Engine[M]) changeEpoch() {
	for _, p := range e.partitions {
		if p.numbers.active {
			p.numbers.fenced = true
			p.interrupt()
		}
	}
}

// giveUpNumbers stands in for renumber.
func (p *Partition[M]) giveUpNumbers() {
	for _, b := range slices.Clone(p.unresolved) {
		p.fail(b, b.cause)
	}
	p.phase, p.numbers.fenced = probing, false
	if p.numbers.identity != p.engine.identity.current {
		p.numbers = numbers{}
	}
}

// waitsForCoordinator reports whether a failed attempt is one that costs no retry.
func (p *Partition[M]) waitsForCoordinator(b *batch[M], code errcode.Code) bool {
	if code != codeConcurrentTransactions || b.waits >= p.engine.opts.CoordinatorRetries {
		return false
	}
	b.waits++
	return true
}

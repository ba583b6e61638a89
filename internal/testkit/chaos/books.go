package main

import (
	"maps"
	"sync"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

// books is where a client enters its records and results.
type books struct {
	ledger *audit.Ledger

	mu       sync.Mutex
	failures map[string]int // by error text
}

func newBooks() *books { return &books{ledger: audit.NewLedger(), failures: map[string]int{}} }

func (b *books) noteFailure(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures[err.Error()]++
}

func (b *books) failureCounts() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.failures)
}

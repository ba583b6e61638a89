package main

import (
	"context"
	"sync"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

// audit reads the topic once, and checks it against each entry's ledger.
func (c *comparison) audit(ctx context.Context, entries []*entry) ([]audit.Report, error) {
	reports, feeds := make([]audit.Report, len(entries)), make([]chan audit.Stored, len(entries))
	var checks sync.WaitGroup
	for i, e := range entries {
		feeds[i] = make(chan audit.Stored, 64)
		checks.Go(func() {
			reports[i] = e.ledger.Check(func(yield func(audit.Stored) bool) {
				wanted := true
				for stored := range feeds[i] {
					wanted = wanted && yield(stored)
				}
			}, audit.Options{AllowForeign: true, AllowReordering: c.settings.Callers > 1})
		})
	}
	var readErr error
	for stored, err := range audit.Read(ctx, c.brokers, c.topic, c.security.ReaderOptions()...) {
		if readErr = err; err != nil {
			break
		}
		for _, feed := range feeds {
			feed <- stored
		}
	}
	for _, feed := range feeds {
		close(feed)
	}
	checks.Wait()
	if readErr != nil {
		return nil, readErr
	}
	return reports, nil
}

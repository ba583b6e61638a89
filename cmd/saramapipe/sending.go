package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
)

const (
	defaultCallers = 200 // enough for the default rate at 100 ms a call
	defaultBatch   = 500
	maxCallers     = 10_000
	maxBatch       = 100_000
)

func (c *comparison) sendingFlags(flags *flag.FlagSet) {
	s := &c.settings.Sending
	flags.StringVar(&s.Send, "send", report.SendAsync, "how your program sends: async, message (SendMessage), batch (SendMessages) or transaction")
	flags.IntVar(&s.Callers, "callers", 0, fmt.Sprintf("goroutines that send; %d by default for message, and 1 for batch", defaultCallers))
	flags.IntVar(&s.Batch, "batch", 0, fmt.Sprintf("the most records in a batch or a transaction (default %d)", defaultBatch))
	flags.StringVar(&c.transactionalID, "transactional-id", "", "an ID that nothing else uses, since its producer would be fenced; random by default")
}

// resolveSending fills in the defaults, and refuses a flag that would have no effect.
func (c *comparison) resolveSending() error {
	s := &c.settings.Sending
	takesCallers := s.Send == report.SendMessage || s.Send == report.SendBatch
	takesBatch := s.Send == report.SendBatch || s.Send == report.SendTransaction
	switch {
	case !takesCallers && !takesBatch && s.Send != report.SendAsync:
		return errors.New("--send must be async, message, batch or transaction")
	case s.Callers < 0 || s.Callers > maxCallers || s.Callers > 0 && !takesCallers:
		return fmt.Errorf("--callers must be from 1 to %d, with --send message or batch", maxCallers)
	case s.Batch < 0 || s.Batch > maxBatch || s.Batch > 0 && !takesBatch:
		return fmt.Errorf("--batch must be from 1 to %d, with --send batch or transaction", maxBatch)
	case c.transactionalID != "" && s.Send != report.SendTransaction:
		return errors.New("--transactional-id needs --send transaction")
	}
	switch s.Send {
	case report.SendMessage:
		s.Callers = cmp.Or(s.Callers, defaultCallers)
	case report.SendBatch:
		s.Callers, s.Batch = cmp.Or(s.Callers, 1), cmp.Or(s.Batch, defaultBatch)
	case report.SendTransaction:
		s.Callers, s.Batch = 1, cmp.Or(s.Batch, defaultBatch)
		c.transactionalID = cmp.Or(c.transactionalID, "saramapipe-compare-"+rand.Text())
	}
	return nil
}

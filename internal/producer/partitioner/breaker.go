package partitioner

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

const (
	breakerFailures = 3
	breakerTime     = 10 * time.Second
)

// lookupBreaker fails a topic's records at once after its lookups have kept failing.
// It follows the breaker that sarama uses, which we cannot: that one needs the lookup
// on the caller's goroutine, and opening it starts a timer that outlives the producer.
//
// It opens for breakerTime at the third failure with neither a success nor breakerTime
// since the one before. From then until a success, each failure opens it again.
type lookupBreaker struct {
	failures int
	failedAt mono.Time
}

func (b *lookupBreaker) isOpen(now mono.Time) bool {
	return b.failures >= breakerFailures && now.Sub(b.failedAt) < breakerTime
}

func (b *lookupBreaker) succeeded() { b.failures = 0 }

func (b *lookupBreaker) failed(now mono.Time) {
	if b.failures < breakerFailures && now.Sub(b.failedAt) > breakerTime {
		b.failures = 0
	}
	b.failures, b.failedAt = b.failures+1, now
}

package retry

import (
	"math/bits"
	"math/rand/v2"
	"time"

	"github.com/eapache/go-resiliency/retrier"
)

// jitter keeps producers that lost the same broker from coming back in step.
const jitter = 0.2

// Exponential yields min(first * 2^n, limit) as its nth delay, counted from 0, times a random
// factor within 1 ± jitter. A [retrier.Retrier] would do the waiting too, but here news may cut that short.
type Exponential struct {
	delays []time.Duration // the last is the limit
	next   int
}

// NewExponential returns a backoff that starts at first, which is positive and at most limit.
func NewExponential(first, limit time.Duration) Exponential {
	return Exponential{delays: append(retrier.ExponentialBackoff(bits.Len64(uint64(limit/first)), first), limit)}
}

// Next returns the next delay.
func (e *Exponential) Next() time.Duration {
	delay := e.delays[e.next]
	e.next = min(e.next+1, len(e.delays)-1)
	return time.Duration(float64(delay) * (1 + jitter*(2*rand.Float64()-1)))
}

// Reset starts again from the first delay.
func (e *Exponential) Reset() { e.next = 0 }

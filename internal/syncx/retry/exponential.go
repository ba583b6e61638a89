package retry

import (
	"math/rand/v2"
	"time"
)

// jitter keeps producers that lost the same broker from coming back in step.
const jitter = 0.2

// Exponential yields min(first * 2^n, limit) as its nth delay, counted from 0,
// times a random factor within 1 ± jitter.
type Exponential struct{ first, limit, next time.Duration }

// NewExponential returns a backoff that starts at first, which is at most limit.
func NewExponential(first, limit time.Duration) Exponential {
	return Exponential{first: first, limit: limit, next: first}
}

// Next returns the next delay.
func (e *Exponential) Next() time.Duration {
	delay := e.next
	e.next += min(delay, e.limit-delay)
	return time.Duration(float64(delay) * (1 + jitter*(2*rand.Float64()-1)))
}

// Reset starts again from the first delay.
func (e *Exponential) Reset() { e.next = e.first }

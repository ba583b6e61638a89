package saramapipe

import (
	"math/rand/v2"
	"time"

	"github.com/eapache/go-resiliency/retrier"
)

const (
	// backoffSteps doublings take any first pause of a millisecond past an hour.
	backoffSteps  = 23
	backoffJitter = 0.2
)

// backoff yields pauses that double up to a limit. Jitter keeps producers that
// lost the same broker from coming back in step.
type backoff struct {
	pauses []time.Duration
	step   int
}

func newBackoff(first, limit time.Duration) backoff {
	return backoff{pauses: retrier.LimitedExponentialBackoff(backoffSteps, first, limit)}
}

func (b *backoff) next() time.Duration {
	pause := b.pauses[b.step]
	b.step = min(b.step+1, len(b.pauses)-1)
	return time.Duration(float64(pause) * (1 + backoffJitter*(2*rand.Float64()-1)))
}

func (b *backoff) reset() { b.step = 0 }

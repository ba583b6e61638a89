package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

const (
	// sizeLimitMemory is how long a refusal bounds a topic's batches. The limit may be raised.
	sizeLimitMemory = 5 * time.Minute
	// sizeLimitStep is by how much a refusal lowers the bound. Each step that is not
	// enough wastes a batch and a round trip, while small batches cost little.
	sizeLimitStep = 4
)

// sizeLimit is what responses have shown of a topic's max.message.bytes, which
// none of them states. Sizes are those before compression.
type sizeLimit struct {
	fits  int // the largest batch that was acknowledged
	bound int // for new batches, until expiry
	until mono.Time
}

func (l *sizeLimit) known(now mono.Time) bool { return l.bound > 0 && now.Before(l.until) }

// noteRefused sets bound = max(size/4, fits), unless it is lower already.
func (l *sizeLimit) noteRefused(size int, now mono.Time) {
	if l.fits >= size {
		l.fits = 0 // The limit was lowered, or these records compress less.
	}
	bound := max(size/sizeLimitStep, l.fits)
	if l.known(now) {
		bound = min(bound, l.bound)
	}
	l.bound, l.until = bound, now.Add(sizeLimitMemory)
}

// unproven reports whether a size is so far beyond what has passed, over twice as
// much, that whatever followed it would probably be sent in vain.
func (l *sizeLimit) unproven(size int, now mono.Time) bool { return l.known(now) && size > 2*l.fits }

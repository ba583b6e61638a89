package flow

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// forecast is when the last request in flight will be answered. Each response sets it right, so
// that a queue drains even if the service time is a little off.
type forecast struct {
	answeredAt mono.Time
	turns      int // the requests in flight that take a service time each
}

func (f *forecast) onSent(t Token, path, service time.Duration) {
	if unqueued := t.sentAt.Add(path); unqueued.After(f.answeredAt) {
		f.answeredAt = unqueued
	}
	if t.takesTurn {
		f.turns, f.answeredAt = f.turns+1, f.answeredAt.Add(service)
	}
}

func (f *forecast) onResponse(t Token, service time.Duration, now mono.Time) {
	if t.takesTurn {
		f.turns--
	}
	f.answeredAt = now.Add(time.Duration(f.turns) * service)
}

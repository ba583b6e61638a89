package cluster

import (
	"errors"
	"log/slog"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// Retries lists the lookups that are being retried, for an operator to see. Its zero
// value is ready for use.
type Retries struct {
	mu      sync.Mutex // guards current
	current map[*Watch]Retry
}

// Retry is a lookup that has failed and is not given up yet.
type Retry struct {
	// Topic is set if records wait to learn its partitions.
	Topic string
	// Err is the latest failure, and Since the time of the first.
	Err   error
	Since mono.Time
}

// Current returns one retry for each topic, and one without a topic for any others.
func (r *Retries) Current() map[string]Retry {
	r.mu.Lock()
	defer r.mu.Unlock()
	byTopic := make(map[string]Retry, len(r.current))
	for _, retry := range r.current {
		if other, ok := byTopic[retry.Topic]; !ok || retry.Since.Before(other.Since) {
			byTopic[retry.Topic] = retry
		}
	}
	return byTopic
}

func (r *Retries) set(w *Watch, retry Retry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == nil {
		r.current = map[*Watch]Retry{}
	}
	r.current[w] = retry
}

func (r *Retries) remove(w *Watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.current, w)
}

// Watch follows the attempts of one lookup, on its goroutine.
type Watch struct {
	log     logging.Logger
	retries *Retries
	retry   Retry
}

// Watch begins to follow a lookup. topic may be empty. The caller must call End.
func (c Config) Watch(topic string) *Watch {
	return &Watch{log: c.Log, retries: c.Retries, retry: Retry{Topic: topic}}
}

// Retrying logs and lists a failed attempt that another will follow. A healthy cluster
// causes some: the first, as when it creates a topic, and CONCURRENT_TRANSACTIONS.
func (w *Watch) Retrying(request kmsg.Key, cause error) {
	first := w.retry.Err == nil
	if w.retry.Err = cause; first {
		w.retry.Since = mono.Now()
	}
	if w.retries != nil {
		w.retries.set(w, w.retry)
	}
	if first || errors.Is(cause, sarama.ErrConcurrentTransactions) {
		w.log.Debugf("%s is to be retried: %v", request.Name(), cause)
		return
	}
	attrs := []slog.Attr{logging.Request(request.Name())}
	if w.retry.Topic != "" {
		attrs = append(attrs, logging.Topic(w.retry.Topic))
	}
	w.log.Failure("retrying a request", cause, attrs...)
}

// End takes the lookup off the list.
func (w *Watch) End() {
	if w.retries != nil && w.retry.Err != nil {
		w.retries.remove(w)
	}
}

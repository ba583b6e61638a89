package saramapipe

import (
	"cmp"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
)

const (
	// targetRequestBytes keeps one request from occupying a narrow link until it expires.
	targetRequestBytes      = 1 << 20
	mostAdaptiveConnections = 16
)

// engineOptions translates both configs into the engine's terms.
func engineOptions(s *settings) engine.Options {
	producer, lookups := s.sarama.Producer, s.sarama.Metadata.Retry
	requestLimit := int(sarama.MaxRequestSize) - requestMargin

	numbering := engine.SequenceIfPossible
	if producer.Idempotent {
		numbering = engine.SequenceAlways
	} else if producer.RequiredAcks == sarama.NoResponse || s.Ordering == Relaxed {
		numbering = engine.SequenceNever
	}
	return engine.Options{
		Sequencing:    numbering,
		Transactional: producer.Transaction.ID != "",
		Conns:         cmp.Or(s.Connections, mostAdaptiveConnections),
		Scale:         s.Connections == 0,
		Relaxed:       s.Ordering == Relaxed,
		MaxInFlight:   s.MaxInFlight,
		MaxRTT:        s.RequestTimeout / 4,

		MaxBatchBytes:     min(producer.MaxMessageBytes, requestLimit),
		MaxRequestBytes:   min(targetRequestBytes, requestLimit),
		MaxRequestRecords: producer.Flush.MaxMessages,
		MaxPartitionBytes: s.MaxPartitionBytes,
		Linger: engine.Linger{
			Bytes:   producer.Flush.Bytes,
			Records: producer.Flush.Messages,
			Time:    producer.Flush.Frequency,
		},

		Retries:            producer.Retry.Max,
		Backoff:            fixedBackoff(producer.Retry.BackoffFunc, producer.Retry.Backoff),
		CoordinatorRetries: producer.Transaction.Retry.Max,
		LookupRetries:      lookups.Max,
		LookupBackoff:      fixedBackoff(lookups.BackoffFunc, lookups.Backoff),
		DeliveryTimeout:    s.DeliveryTimeout,
	}
}

// fixedBackoff is nil if the user has a function, which must not run under the
// producer's lock.
func fixedBackoff(f func(retries, maxRetries int) time.Duration, fixed time.Duration) func(int) time.Duration {
	if f != nil {
		return nil
	}
	return func(int) time.Duration { return fixed }
}

// setPauses asks the user's functions for the length of each pause.
func (p *Producer) setPauses(pauses []engine.Backoff[message]) {
	retry, lookups := p.settings.sarama.Producer.Retry, p.settings.sarama.Metadata.Retry
	for _, pause := range pauses {
		backoff := userBackoff(retry.BackoffFunc, retry.Backoff, retry.Max)
		if pause.Lookup {
			backoff = userBackoff(lookups.BackoffFunc, lookups.Backoff, lookups.Max)
		}
		length := backoff(pause.Retry)
		p.update(func(now time.Time) { p.engine.SetBackoff(pause, length, now) })
	}
}

// userBackoff prefers the user's function to the fixed pause, which stands in if it panics.
func userBackoff(f func(retries, maxRetries int) time.Duration, fixed time.Duration, maxRetries int) func(int) time.Duration {
	return func(retry int) (pause time.Duration) {
		pause = fixed
		if f != nil {
			handlingPanics(func() { pause = f(retry, maxRetries) })
		}
		return pause
	}
}

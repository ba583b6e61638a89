package saramapipe

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// targetRequestBytes keeps one request from occupying a narrow link until it expires.
const targetRequestBytes = 1 << 20

// engineOptions translates both configs into the engine's terms.
func engineOptions(s *settings) engine.Options {
	producer, lookups := s.sarama.Producer, s.sarama.Metadata.Retry
	requestLimit := int(sarama.MaxRequestSize) - requestMargin

	numbering := engine.NumberIfPossible
	if producer.Idempotent {
		numbering = engine.NumberAlways
	} else if producer.RequiredAcks == sarama.NoResponse {
		numbering = engine.NumberNever
	}
	return engine.Options{
		Numbering:     numbering,
		Transactional: producer.Transaction.ID != "",
		Lanes:         s.Connections,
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
		Backoff:            userBackoff(producer.Retry.BackoffFunc, producer.Retry.Backoff, producer.Retry.Max),
		CoordinatorRetries: producer.Transaction.Retry.Max,
		LookupRetries:      lookups.Max,
		LookupBackoff:      userBackoff(lookups.BackoffFunc, lookups.Backoff, lookups.Max),
		DeliveryTimeout:    s.DeliveryTimeout,
	}
}

// userBackoff prefers the user's function to the fixed pause. A panic in it must
// not leave the engine halfway through an event, so the fixed pause stands in.
func userBackoff(f func(retries, maxRetries int) time.Duration, fixed time.Duration, maxRetries int) func(int) time.Duration {
	return func(retry int) (pause time.Duration) {
		pause = fixed
		if f != nil {
			handlingPanics(func() { pause = f(retry, maxRetries) })
		}
		return pause
	}
}

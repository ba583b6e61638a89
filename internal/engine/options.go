package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/engine/ordering"
)

// Sequencing says whether batches carry a producer ID and sequence numbers.
type Sequencing uint8

const (
	// SequenceIfPossible falls back to one unnumbered batch at a time per
	// partition while the cluster gives no producer ID.
	SequenceIfPossible Sequencing = iota
	// SequenceAlways sends nothing without a producer ID.
	SequenceAlways
	// SequenceNever is for acks=0, for Options.Relaxed, and for users who want no producer ID.
	SequenceNever
)

// Options are the engine's fixed settings.
type Options struct {
	// Sequencing says whether batches carry a producer ID and sequence numbers.
	Sequencing Sequencing
	// Transactional, with SequenceAlways, leaves epochs to the caller: after a sent
	// batch has failed, [Effects.InitProducerID] asks for the next one.
	Transactional bool
	// Conns is the number of connections to each broker, at least 1.
	Conns int
	// Scale makes Conns a ceiling: a broker has one, and more while they help.
	Scale bool
	// EarlyUploads lets a backlog use spare connections; see upload.go.
	EarlyUploads bool
	// Relaxed, with SequenceNever, lets any connection take any partition's next batch.
	Relaxed bool
	// Gapless stops a partition at a failed record; see gapless.go. It is for acks=all, without transactions.
	Gapless bool
	// MaxInFlight is the ceiling of a connection's window, at least 1.
	MaxInFlight int
	// Prefer is what latency may cost.
	Prefer flow.Prefer
	// OpenRequests is how many requests sarama would keep in flight.
	OpenRequests int
	// MaxRequestRate bounds the requests a second over all brokers; 0 means no limit.
	MaxRequestRate int
	// RequestTimeout is when the caller gives up on a request and its connection.
	RequestTimeout time.Duration

	// NoReadBack, if set, is why the log is never read.
	NoReadBack error
	// AllReplicas is acks=all.
	AllReplicas bool
	// ReplicationTimeout is how long a broker waits for its replicas before it fails a request.
	ReplicationTimeout time.Duration

	// MaxBatchBytes closes a batch when the next record would reach it.
	MaxBatchBytes int
	// Compressed says that a record's Size does not tell what it takes of the log, or of a topic's size limit.
	Compressed bool
	// MaxRequestBytes bounds a request, unless its only batch is larger.
	MaxRequestBytes int
	// MaxRequestRecords bounds a request; 0 means no limit.
	MaxRequestRecords int
	// MaxPartitionBytes bounds the Cost that one partition holds; 0 means no limit.
	MaxPartitionBytes int
	// Linger holds new records back until one of its triggers fires.
	Linger Linger

	// Retries is how often a batch may fail, or wait behind one that does, and still be sent.
	Retries int
	// Backoff gives the pause before a retry, counted from 1. If it is nil, or
	// LookupBackoff is, [Effects.Backoffs] asks instead.
	Backoff func(retry int) time.Duration
	// CoordinatorRetries is how often, beyond that, a batch may find the previous
	// transaction still ending.
	CoordinatorRetries int
	// LookupRetries is how often a lookup repeats its refresh before it fails.
	LookupRetries int
	// LookupBackoff gives the pause before such a repeat, counted from 0.
	LookupBackoff func(retry int) time.Duration
	// KnownTopic, if set, returns the metadata that the caller has of a topic that is new to
	// the engine, or the zero value.
	KnownTopic func(name string) TopicMetadata
	// DeliveryTimeout bounds the time from acceptance to result; 0 means no limit.
	DeliveryTimeout time.Duration
}

func (o *Options) orderingMode() ordering.Mode {
	switch {
	case o.Relaxed:
		return ordering.Relaxed
	case o.Transactional:
		return ordering.Transactional
	case o.Sequencing == SequenceAlways:
		return ordering.Idempotent
	}
	return ordering.Strict
}

func (o *Options) flowParams() flow.Params {
	return flow.Params{
		Prefer: o.Prefer, MaxInFlight: o.MaxInFlight, OpenRequests: o.OpenRequests, RequestBytes: o.MaxRequestBytes,
		RequestTimeout: o.RequestTimeout, DeliveryTimeout: o.DeliveryTimeout, Rationed: o.MaxRequestRate > 0,
	}
}

package saramapipe

import (
	"errors"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

// StoppedError fails a message under [Gapless] because an earlier one has failed. Find it
// with errors.As. Its fields are:
//
//	Topic     string
//	Partition int32                   // AllPartitions if the whole topic is stopped
//	First     *sarama.ProducerMessage // the message that failed
//	Err       error                   // why it did
//
// errors.Is does not look at Err, so that a cause matches only the message which it is about.
type StoppedError = producer.StoppedError

var (
	// ErrOutcomeUnknown is matched, through errors.Is, by the error of a message
	// that may be in the log although it failed, as when its response was lost. To send
	// it again can duplicate it. From a [Producer], any other error means that the
	// message was not written.
	//
	// The sarama-style producers report sarama's own bare error wherever sarama
	// has one, so there this is matched only after a DeliveryTimeout or a
	// Shutdown that ran out of time, and with a [StoppedError].
	ErrOutcomeUnknown = producer.ErrOutcomeUnknown

	// ErrBufferFull is returned by [Producer.TryProduce] at MaxBufferedBytes, and
	// fails a message whose partition is at MaxPartitionBytes.
	ErrBufferFull = engine.ErrBufferFull

	// ErrDeliveryTimeout is matched by the error of a message that had no result
	// within DeliveryTimeout.
	ErrDeliveryTimeout = engine.ErrDeliveryTimeout

	// ErrBrokerClosed fails the requests of an [AsyncBroker] that was closed.
	ErrBrokerClosed = errors.New("saramapipe: the AsyncBroker is closed")

	// ErrPanicked is matched by the error of a message whose Encoder or Partitioner
	// panicked, and by that of a connection whose dialer did.
	ErrPanicked = panics.ErrPanicked

	// ErrProducerIDRefused fails a message of an idempotent producer when the broker
	// refuses its sequence numbers even under a new producer ID.
	ErrProducerIDRefused = engine.ErrIDRefused

	// ErrStaleMetadata fails a message whose retries ran out while the brokers named a
	// leader that is known to be outdated.
	ErrStaleMetadata = engine.ErrStaleMetadata

	// ErrNoBrokers is matched when retries ran out while Metadata listed no brokers.
	ErrNoBrokers = cluster.ErrNoBrokers

	// ErrWrongCluster is matched when retries ran out while a broker's address led to
	// another cluster.
	ErrWrongCluster = cluster.ErrWrongCluster

	// ErrBrokerMoved is matched when the last attempt was cut short because its broker
	// got another address.
	ErrBrokerMoved = producer.ErrBrokerMoved

	// ErrUploadTakenBack is the error in a [RequestInfo] of a batch that was uploaded early
	// and never completed. It was not written, and no message fails with it.
	ErrUploadTakenBack = errors.New("saramapipe: the request was taken back before its last byte")
)

// Package saramapipe is a pipelined producer for [github.com/IBM/sarama].
//
// Sarama waits for a partition's answer before it sends that partition's next
// batch. This package keeps sending, so that a record costs about one round
// trip, and it still keeps each partition in order and free of duplicates.
// Change one constructor and keep everything else:
//
//	pipe := saramapipe.Config{Enable: true}
//	producer, err := pipe.NewAsyncProducer(brokers, cfg) // was sarama.NewAsyncProducer
//
// # Three ways in
//
// [Config] has a method for each of sarama's four producer constructors. They
// return sarama's interfaces, with the same channels, errors, metrics and
// transactions, and with Enable off they return sarama's own producers.
//
// [Producer] is the same producer with callbacks in place of channels. It adds
// contexts, [Producer.Flush] and [Producer.Stats], and tells a message that was
// not written from one whose outcome is unknown ([ErrOutcomeUnknown]).
//
// [AsyncBroker] is the pipelined connection beneath both, for any Kafka request.
//
// # What it promises
//
// Every accepted message gets exactly one result, and a success is as durable as
// its acks say. Batches carry sequence numbers even without Producer.Idempotent,
// so retries neither reorder nor duplicate. Memory stays within
// MaxBufferedBytes, and [Producer.Shutdown] ends with its context. The module's
// docs/guarantees.md has the limits of these promises.
//
// The depth of the pipeline and the number of connections follow the link, so
// the defaults suit most programs. Where they do not, [Stats] names the limit.
package saramapipe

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
// [Config] has a method for each of sarama's four producer constructors.
// [Producer] is the same producer with callbacks in place of channels, and
// [AsyncBroker] is the pipelined connection beneath it, for any Kafka request.
package saramapipe

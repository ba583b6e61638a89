// Package saramapipe is a faster producer for [github.com/IBM/sarama].
//
// Sarama waits for the broker's response before it sends a partition's next batch.
// This package keeps sending, so a record takes about one round trip. Change one
// constructor, and keep your config, partitioner, error handling and metrics:
//
//	pipe := saramapipe.Config{Enable: true}
//	producer, err := pipe.NewAsyncProducer(brokers, cfg) // was sarama.NewAsyncProducer
//
// In these docs, a message is the [sarama.ProducerMessage] that you hand over. A record
// is what is sent for it, and the log is where a partition stores its records.
//
// # Which producer
//
// [Config] has a method for each of sarama's four producer constructors. They return
// sarama's interfaces, and with Enable off they return sarama's own producers. With it
// on, they also implement [Pipelined].
//
// [Producer] reports results to callbacks instead of channels. Its errors also tell you
// whether a failed message may be in the log; see [ErrOutcomeUnknown].
//
// [AsyncBroker] is the pipelined connection beneath them, for any Kafka request.
//
// # What it promises
//
//   - Every accepted message gets exactly one result.
//   - A success is in the log at the offset reported, as durably as Producer.RequiredAcks
//     asks. With sarama's default, WaitForLocal, a leader's crash can lose, duplicate or
//     reorder records. Use WaitForAll if that matters.
//   - Each partition stays in order, and retries add no duplicates, even without
//     Producer.Idempotent. That takes sequence numbers; see [Stats.Numbered]. It can also
//     fail if a broker forgets the producer, which very old timestamps can cause.
//   - Memory stays within MaxBufferedBytes and a stated overhead.
//
// # What to set
//
// The defaults of [Config] suit most programs. Beyond them:
//
//   - Set a Logger, since sarama's discards everything by default.
//   - Leave Producer.Flush at zero. It delays records, and this producer batches without it.
//   - Raise Producer.Retry, since sarama's default does not outlast a failover.
//   - Let the producer's login read its topics. It can then keep more than five batches
//     in flight for a partition, and find out what became of them after a fault.
//
// The price of lower latency is more requests and smaller batches. [Preference] limits
// that. If the producer is slower than you expect, [Stats] names the [Limit].
package saramapipe

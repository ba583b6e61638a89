// Package differential holds tests that run the same programs through sarama and
// through saramapipe, and compare all that a program can observe. The two may
// differ only as a row of docs/compatibility.md says.
//
// Programs that need a faulty broker use mocks.Broker. Generated and
// transactional ones use the embedded cluster, or Apache Kafka with -kafka=real.
package differential

// Package integration holds the black-box tests of saramapipe. Each one produces
// through a faulty network of its own, and ends by comparing the results with
// what another client reads from the log. They start from sarama's default
// config with acks=all, and the main ones also run under an idempotent config
// that never gives up.
//
//	go -C integration test -race              # an embedded broker; needs only Go
//	go -C integration test -race -kafka=real  # Apache Kafka on loopback; needs Java and Maven
//
// -kafka=kroxylicious puts that proxy in front of Apache Kafka. -kafka=nisshi needs
// Cargo, and skips the tests of what that broker lacks.
//
// -kafka-version picks the release of Apache Kafka. With KAFKA_BROKERS set,
// -kafka=real uses that cluster instead; the tests create and delete topics there.
package integration

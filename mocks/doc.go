// Package mocks helps to test code that uses saramapipe.
//
// [Broker] is a Kafka broker whose answers a test can delay, hold, reorder, drop
// and refuse. Unlike sarama's MockBroker it goes on reading while an answer is
// due, so a pipeline really fills.
//
// [Producer] stands in for the core saramapipe.Producer, with expectations in
// the style of sarama's mocks. For an AsyncProducer or a SyncProducer, go on
// using those.
package mocks

// Package mocks helps to test code that uses saramapipe.
//
// [Broker] is a Kafka broker whose responses a test can delay, hold, reorder, drop
// and refuse. Unlike sarama's MockBroker it goes on reading while a response is
// due, so a pipeline really fills.
//
// [Producer] stands in for saramapipe.Producer, with expectations in
// the style of sarama's mocks. For an AsyncProducer or a SyncProducer, go on
// using those.
package mocks

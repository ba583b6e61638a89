// Package client tests that a producer on the user's sarama.Client follows that client,
// and leaves it in the state, that sarama's own producer does. Each test runs on both.
package client

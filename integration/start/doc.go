// Package start counts what a producer needs before its first results: round trips and
// connections. Each test takes sarama's producer and ours through the same program, on an
// embedded cluster behind a network that moves in turns.
package start

// Package errcode says what each of Kafka's error codes means for a producer.
package errcode

import "github.com/IBM/sarama"

// Code is the error code of a Kafka response.
type Code = sarama.KError

// The codes that the engine, which does not import sarama, tells apart.
const (
	None                   = sarama.ErrNoError
	RequestTimedOut        = sarama.ErrRequestTimedOut
	NetworkException       = sarama.ErrNetworkException
	ConcurrentTransactions = sarama.ErrConcurrentTransactions
)

// The codes that the oldest supported sarama has no name for.
const (
	UnknownTopicID       Code = 100
	InconsistentTopicID  Code = 103
	TransactionAbortable Code = 120
)

// Retriable reports whether a code names a condition that passes, in the
// response to any request.
func Retriable(code Code) bool { return Produce(code).Action == Retry }

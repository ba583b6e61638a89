package saramapipe

import "time"

// Hooks are the functions that a producer calls as it works, for metrics and traces of
// your own. Any of them may be nil. They are read when the producer is made.
type Hooks struct {
	// OnRequest is called when a Produce request has ended, before its outcome is reported
	// for any message. It runs on the connection's goroutines, for several connections at
	// once, and holds its own up. So it must be quick, and of the producer's methods it may
	// call only Stats and TryProduce.
	OnRequest func(RequestInfo)
}

// RequestInfo is one Produce request and its outcome. The hook may keep it.
type RequestInfo struct {
	// Broker is the broker's ID.
	Broker int32
	// Start is when the request had been encoded. Duration lasts from then until its answer
	// or failure, or with NoResponse until it was written. For a batch that was uploaded
	// early, it includes the wait for its turn.
	Start    time.Time
	Duration time.Duration
	// Throttle is the pause that the broker asked for.
	Throttle time.Duration
	// Err says why there was no answer. What the broker refused is in Batches.
	Err error
	// Batches has one entry for each partition in the request.
	Batches []BatchInfo
}

// BatchInfo is one attempt to write a batch.
type BatchInfo struct {
	Topic     string
	Partition int32
	Messages  int
	// Bytes is its size after compression.
	Bytes int
	// Err is the broker's error code for this attempt, or else the request's Err. The batch
	// may yet succeed on a retry. BrokerMessage is the broker's own explanation, if any.
	Err           error
	BrokerMessage string
}

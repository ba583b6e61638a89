package report

import "fmt"

// The ways to send.
const (
	SendAsync       = "async"
	SendMessage     = "message"
	SendBatch       = "batch"
	SendTransaction = "transaction"
)

// Sending is how records are handed to a producer. Without callers, that is an AsyncProducer.
type Sending struct {
	Send    string `json:"send"`
	Callers int    `json:"callers,omitempty"`
	// Batch is the most records in a call of SendMessages.
	Batch int `json:"batch,omitempty"`
}

func (s Sending) describe() string {
	switch s.Send {
	case SendMessage:
		return fmt.Sprintf("Sent with SendMessage; callers: %d.", s.Callers)
	case SendBatch:
		return fmt.Sprintf("Sent with SendMessages, up to %d records a call; callers: %d.", s.Batch, s.Callers)
	case SendTransaction:
		return fmt.Sprintf("Sent in transactions of up to %d records; latency runs to the commit.", s.Batch)
	}
	return "Sent through an AsyncProducer; for a SyncProducer, see --send."
}

func (s Sending) constructor() string {
	if s.Callers > 0 {
		return "NewSyncProducer"
	}
	return "NewAsyncProducer"
}

// ReadAccess is what Metadata says of the login's READ on the topic.
type ReadAccess string

// The answers.
const (
	ReadAllowed ReadAccess = "allowed"
	ReadDenied  ReadAccess = "denied"
	ReadUnknown ReadAccess = "unknown"
)

func (a ReadAccess) describe() string {
	const without = "saramapipe keeps at most five batches in flight for a partition, and a broker fault can fail some as unknown or store them twice."
	switch a {
	case ReadAllowed:
		return "This login may read the topic, so saramapipe can have more than five batches in flight for a partition, " +
			"and can look up those whose response was lost. Grant READ on the real topic too."
	case ReadDenied:
		return "This login may not read the topic, so " + without + " Grant READ to lift that."
	default:
		return "The cluster does not say whether this login may read the topic, so " + without
	}
}

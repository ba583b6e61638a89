package flow

import (
	"math"
	"time"
)

// Controller is the flow control of one connection.
type Controller interface {
	// CanSend says what holds the next request back, if anything, and until when.
	// That time is zero if only a response can end the wait.
	CanSend(q Queue, now time.Time) (Hold, time.Time)
	// OnSent notes a request. q counts it as in flight.
	OnSent(q Queue, now time.Time) Token
	OnResponse(t Token, now time.Time)
	// OnThrottle notes that the broker is enforcing a quota.
	OnThrottle(now time.Time)
	// OnLoss notes that the connection failed, with its oldest request unanswered.
	OnLoss(oldest Token, now time.Time)
	// OnShared notes that the broker has got more connections. Until its responses
	// show otherwise, each has a share of the link that one of them measured before.
	OnShared(before Snapshot, share float64)
	// Drain returns how long bytes that were written now would take to be answered.
	Drain(bytes int) time.Duration
	// OnExpired reports that a batch has met its DeliveryTimeout in flight.
	OnExpired(now time.Time)
	// BaseRTT is that of Snapshot.
	BaseRTT() time.Duration
	Snapshot(now time.Time) Snapshot
}

// Queue is what a connection has in flight, and what waits for it.
type Queue struct {
	// Requests and Bytes are in flight.
	Requests, Bytes int
	// Records are in flight or waiting, over all of the broker's connections.
	Records int
	// Batches are in flight or waiting, counting one waiting batch for each partition.
	Batches int
	// NextBytes is the size of the first batch in line.
	NextBytes int
	// Full says that a batch is waiting which can take no more records.
	Full bool
	// IdlePartition says that a partition is waiting which has nothing in flight.
	IdlePartition bool
	// SendersWait says that no further record is to be expected before a result.
	SendersWait bool
}

func (q Queue) isDense() bool { return q.Records >= denseRecords*q.Batches }

// Hold is what keeps a request from leaving.
type Hold uint8

// The holds.
const (
	HoldNone   Hold = iota
	HoldLink        // enough bytes are in flight
	HoldBroker      // more requests would queue at the broker
	HoldPrice       // it is not yet worth its price
)

// Token is what a [Controller] needs back with a request's end.
type Token struct {
	sentAt   time.Time
	bytes    int  // in flight once it was sent
	requests int  // likewise
	full     bool // a full batch was left waiting
	round    int
}

// Snapshot is where a [Controller] stands.
type Snapshot struct {
	// Window is how many requests like the latest may be in flight.
	Window  int
	BaseRTT time.Duration
	// MaxBytes is the most that may be in flight, unless it is a single batch.
	MaxBytes int
	// Prefer is the preference in force, which under a quota or overload is LowCost.
	Prefer Prefer
	// Throttled says that a quota has been met in the last few minutes.
	Throttled bool

	link link
	// openRequests is the window to spread partitions over while the broker is overloaded, and otherwise zero.
	openRequests int
}

// MaxBatches is how many batches the next request may take. Under overload the busy
// partitions are spread over several requests, so that some travel while others are served.
func (s Snapshot) MaxBatches(q Queue) int {
	if q.Requests+1 >= s.openRequests {
		return math.MaxInt
	}
	shares := sparseShares
	if q.isDense() {
		shares = max(shares, min(denseShares, s.openRequests-1))
	}
	return max((q.Batches+shares-1)/shares, 1) // q.Batches leaves out resends.
}

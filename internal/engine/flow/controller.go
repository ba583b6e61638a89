package flow

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// Controller is the flow control of one connection.
type Controller interface {
	// CanSend says what holds the next request back, if anything, and until when.
	// That time is zero if only a response can end the wait.
	CanSend(q Queue, now mono.Time) (Hold, mono.Time)
	// Plan says what the request may hold that CanSend has let through.
	Plan(q Queue, now mono.Time) Plan
	// OnSent notes a request. q counts it as in flight, and has its size as NextBytes.
	OnSent(q Queue, plan Plan, now mono.Time) Token
	// OnResponse notes a response, on a connection whose handshake has shown a round trip.
	OnResponse(t Token, handshake time.Duration, now mono.Time)
	// OnThrottle notes that the broker is enforcing a quota.
	OnThrottle(now mono.Time)
	// OnLoss notes that the connection failed, with its oldest request unanswered.
	OnLoss(oldest Token, now mono.Time)
	// OnShared notes that the broker has got more connections. Until its responses
	// show otherwise, each has a share of the link that one of them measured before.
	OnShared(before Snapshot, share float64)
	// IsTooLate reports whether a record would meet DeliveryTimeout in flight, as the last of so many bytes.
	IsTooLate(bytes int, accepted, now mono.Time) bool
	// OnTooLate notes that a record has failed for DeliveryTimeout.
	OnTooLate(now mono.Time)
	// BaseRTT is that of Snapshot.
	BaseRTT() time.Duration
	Snapshot(now mono.Time) Snapshot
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
	// Last says that no other record can join those that wait, and that their sender waits for them all.
	Last bool
	// IdleBytes is the size of the waiting batches whose partitions have nothing in flight, full ones aside.
	IdleBytes int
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

// Plan is what the next request may hold.
type Plan struct {
	// MaxBytes does not bind a request's first batch.
	MaxBytes, MaxBatches int
	// BeginsPair says that the request after it is to follow at once, whatever its price.
	BeginsPair bool
	// IdleOnly says to take only partitions that have nothing in flight.
	IdleOnly bool
	// Prefer is the preference in force, which under a quota is LowCost.
	Prefer Prefer
	// RTT is the mean round trip of late.
	RTT time.Duration

	full bool
}

// Token is what a [Controller] needs back with a request's end.
type Token struct {
	sentAt    mono.Time
	gap       time.Duration // since the request before it
	size      int           // its own bytes
	bytes     int           // in flight once it was sent
	backlog   bool          // a full batch was still waiting
	showsBase bool          // it went alone for that
	takesTurn bool          // false for the first of a pair that shares one request's work
	endsPair  bool
}

// Snapshot is where a [Controller] stands.
type Snapshot struct {
	// Window is how many requests like the latest may be in flight.
	Window int
	// BaseRTT is the least round trip of the last seconds.
	BaseRTT time.Duration
	// Throttled says that a quota has been met in the last few minutes.
	Throttled bool
	// Stall is how long a recent response was held up by anything but our own bytes.
	Stall time.Duration

	link       link
	roundTrips roundTrips
}

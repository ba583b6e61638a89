// Package flow decides when a connection sends its next request, and how many
// connections a broker gets. It sees only numbers: no partition, batch or error.
package flow

import "time"

// Controller is the flow control of one connection.
type Controller interface {
	// CanSend reports whether a request may leave now; full says that a full batch
	// is waiting. If not, it returns when one may, or zero if that takes a response.
	CanSend(inFlight int, full bool, now time.Time) (ok bool, at time.Time)
	// OnSent notes a request. lastRecord is when the producer last accepted a record.
	OnSent(batches, records int, lastRecord, now time.Time) Token
	// OnResponse takes a request's round trip. inFlight still counts that request.
	OnResponse(t Token, rtt time.Duration, inFlight int, full bool, now time.Time)
	// OnLoss notes that the connection failed with requests on it.
	OnLoss()
	Snapshot() Snapshot
}

// Token is what a [Controller] needs back with a request's response.
type Token struct {
	// Coalesced says that the request was held back on an idle connection.
	Coalesced bool
	round     int
}

// Snapshot is where a [Controller] stands.
type Snapshot struct {
	Window  int
	BaseRTT time.Duration
}

// Fixed is a [Controller] with a window that never changes, and no pace.
type Fixed int

// CanSend implements [Controller].
func (f Fixed) CanSend(inFlight int, _ bool, _ time.Time) (bool, time.Time) {
	return inFlight < int(f), time.Time{}
}

// OnSent implements [Controller].
func (Fixed) OnSent(_, _ int, _, _ time.Time) Token { return Token{} }

// OnResponse implements [Controller].
func (Fixed) OnResponse(Token, time.Duration, int, bool, time.Time) {}

// OnLoss implements [Controller].
func (Fixed) OnLoss() {}

// Snapshot implements [Controller].
func (f Fixed) Snapshot() Snapshot { return Snapshot{Window: int(f)} }

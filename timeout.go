package saramapipe

import (
	"net"
	"os"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

// timeouts are the clocks that start with each request's write.
type timeouts struct {
	write, response time.Duration
}

// startClocks sets the deadlines for a call that is about to be written. A
// throttled broker is not reading, so that time does not count.
func (q *inflightQueue) startClocks(c *call, now time.Time, limits timeouts) {
	if q.throttledUntil.After(now) {
		now = q.throttledUntil
	}
	c.deadline, q.writeDeadline = now.Add(limits.response), now.Add(limits.write)
}

func (q *inflightQueue) writeEnded() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.writeDeadline = time.Time{}
}

// throttle holds back new requests and moves every deadline by d. Otherwise a
// quota would turn into a loop of timeouts and resends.
func (q *inflightQueue) throttle(d time.Duration, now time.Time) {
	if d <= 0 {
		return
	}
	if until := now.Add(d); until.After(q.throttledUntil) {
		q.throttledUntil = until
	}
	for i := range q.count {
		c := q.at(i)
		c.deadline = c.deadline.Add(d)
	}
	if !q.writeDeadline.IsZero() {
		q.writeDeadline = q.writeDeadline.Add(d)
	}
}

// nextDeadline returns the earliest deadline and the operation that it is for,
// or the given one if that is earlier still.
func (q *inflightQueue) nextDeadline(latest time.Time) (deadline time.Time, op string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	deadline = latest
	if !q.writeDeadline.IsZero() && q.writeDeadline.Before(deadline) {
		deadline, op = q.writeDeadline, "write"
	}
	if q.count > 0 && !q.at(0).deadline.After(deadline) {
		deadline, op = q.at(0).deadline, "read"
	}
	return deadline, op
}

// watchDeadlines fails the connection when a request expires. From there it is
// a disconnect like any other: everything on it fails oldest first, its API
// versions go with it, the backoff starts and metadata is refreshed.
//
// Socket deadlines would not do: a throttle has to move them under a blocked
// write, and the connections of some proxy dialers have none.
func (p *pipeline) watchDeadlines() {
	// No request that is yet to be written can expire sooner than this.
	horizon := min(p.timeouts.write, p.timeouts.response)
	for {
		now := time.Now()
		deadline, op := p.inFlight.nextDeadline(now.Add(horizon))
		if !deadline.After(now) {
			p.gate.RequestExpired()
			p.fail(p.expired(op))
			return
		}
		if !syncx.Sleep(p.ctx, deadline.Sub(now)) {
			return
		}
	}
}

// expired returns the value that sarama has for a timeout.
func (p *pipeline) expired(op string) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: p.socket.RemoteAddr(), Err: os.ErrDeadlineExceeded}
}

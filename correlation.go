package saramapipe

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// correlationIDs numbers a connection's requests, wrapping before it would turn negative.
type correlationIDs struct {
	next   int32
	issued int64
}

func (c *correlationIDs) take() int32 {
	id := c.next
	c.next = (id + 1) & math.MaxInt32
	c.issued++
	return id
}

func (c *correlationIDs) wasIssued(id int32) bool {
	age := (c.next - 1 - id) & math.MaxInt32
	return id >= 0 && int64(age) < c.issued
}

func setCorrelationID(frame []byte, id int32) {
	binary.BigEndian.PutUint32(frame[protocol.RequestCorrelationAt:], uint32(id))
}

// match finds the call that a response belongs to, which is the oldest unless a
// proxy reorders. It returns neither a call nor an error for a response that can be
// ignored: some services answer even a Produce request with acks=0.
func (q *inflightQueue) match(id int32) (*call, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range q.count {
		if c := q.at(i); c.id == id && c.response == nil {
			return c, nil
		}
	}
	if q.sentWithoutAcks && q.ids.wasIssued(id) {
		return nil, nil
	}
	return nil, protocol.DecodingError("a response has correlation ID %d, which no request in flight has", id)
}

// setResponse gives a matched call its response. The call stays in the queue until
// all older ones have theirs, so that calls finish in the order of their writes.
func (q *inflightQueue) setResponse(c *call, response kmsg.Response, now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.response = response
	q.turn, q.answeredAt = min(now.Sub(c.sentAt), now.Sub(q.answeredAt)), now
	q.throttle(protocol.Throttle(response), now)
}

package saramapipe

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/telemetry/metrics"
)

// call is one request on its way through a connection.
type call struct {
	*protocol.Call

	id       int32
	sentAt   time.Time
	deadline time.Time
	metrics  metrics.Request
	// response is set while it waits for the older ones.
	response kmsg.Response
}

func (c *call) expectsResponse() bool {
	switch produce := c.Request.(type) {
	case *kmsg.ProduceRequest:
		return produce.Acks != 0
	case *protocol.ProduceRequest:
		return produce.Acks != 0
	}
	return true
}

// finish hands over the response if there is one, and otherwise cause.
func (c *call) finish(cause error) {
	if c.response != nil {
		cause = nil
	}
	c.Done(c.response, cause)
}

// inflightQueue is the bounded deque of a connection's unanswered calls, oldest
// first. The writer pushes, the reader pops, and the watchdog reads deadlines.
type inflightQueue struct {
	mu    sync.Mutex // guards all fields, and the deadline and response of each call
	ring  []*call
	head  int
	count int

	ids             correlationIDs
	draining        bool // the writer waits for the queue to be empty
	sentWithoutAcks bool // some request that expects no response has been sent

	answeredAt time.Time
	// turn is how long the latest call to be answered was the oldest.
	turn time.Duration

	throttledUntil time.Time
	writeDeadline  time.Time // zero unless a write is under way
}

func (q *inflightQueue) at(i int) *call { return q.ring[(q.head+i)%len(q.ring)] }

// status reports how many calls are in flight, and when the throttle ends.
func (q *inflightQueue) status() (count int, throttledUntil time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.count, q.throttledUntil
}

// awaitsResponse reports whether some call in flight has been written to its end.
func (q *inflightQueue) awaitsResponse() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.count > 1 || q.count == 1 && q.writeDeadline.IsZero()
}

// responseTime returns how long a request that is written now would wait for its
// response, if it and those in flight each take as long as the latest.
func (q *inflightQueue) responseTime() time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	return time.Duration(q.count+1) * q.turn
}

// drained reports whether the queue is empty. If not, pop will tell when it is.
func (q *inflightQueue) drained() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.draining = q.count > 0
	return !q.draining
}

// register counts c as in flight, and gives it its correlation ID unless it is an upload,
// which has one. It comes before the write, since the response can be back before that
// returns. The caller has checked for room.
func (q *inflightQueue) register(c *call, now time.Time, limits timeouts) (id int32) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.Release == nil {
		c.id = q.ids.take()
	}
	c.sentAt = now
	q.startClocks(c, now, limits)
	if c.expectsResponse() {
		q.ring[(q.head+q.count)%len(q.ring)] = c
		q.count++
	} else {
		q.sentWithoutAcks = true
	}
	return c.id
}

// beginUpload gives c its correlation ID, and starts the clock of its write alone.
func (q *inflightQueue) beginUpload(c *call, now time.Time, limits timeouts) (id int32) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.id, q.writeDeadline = q.ids.take(), now.Add(limits.write)
	return c.id
}

// pop removes the oldest call; unless forced, only if it has its response. It
// also reports whether the writer may be waiting for that: the queue was full,
// or it has drained.
func (q *inflightQueue) pop(force bool) (c *call, awaited bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.count == 0 || !force && q.at(0).response == nil {
		return nil, false
	}
	c, awaited = q.at(0), q.count == len(q.ring) || q.count == 1 && q.draining
	q.ring[q.head] = nil
	q.head = (q.head + 1) % len(q.ring)
	q.count--
	return c, awaited
}

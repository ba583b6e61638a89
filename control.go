package saramapipe

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// leastPatience is how long a broker has to answer before another is asked too.
const leastPatience = 300 * time.Millisecond

// control puts a question to whichever broker answers first, on connections
// that carry no records, so that it never waits behind replication or on one
// silent broker. One goroutine uses it.
type control struct {
	settings *settings
	cluster  *cluster
	verify   func(*pipeline) error

	current  *controlConn  // gave the last answer, and is asked first
	lastTook time.Duration // for that answer
	source   string        // its address, which outlives the connection
}

type controlConn struct {
	*AsyncBroker
	address string
	asked   time.Time
}

type controlAnswer struct {
	conn     *controlConn
	response kmsg.Response
	err      error
}

// ask returns the first response that accept, if set, has no objection to. Each
// broker gets its own request from newRequest.
func (c *control) ask(
	ctx context.Context,
	newRequest func() kmsg.Request,
	accept func(address string, response kmsg.Response) error,
) (kmsg.Response, error) {
	untried := c.cluster.candidates()
	answers := make(chan controlAnswer, len(untried)+1)
	var asked []*controlConn
	defer func() {
		for _, conn := range asked {
			if conn != c.current {
				conn.stop()
			}
		}
	}()

	next := c.current
	c.current = nil
	// Its address comes again, but last: the fault may lie with the connection.
	if i := slices.Index(untried, c.source); i >= 0 {
		untried = append(slices.Delete(untried, i, i+1), c.source)
	}
	patience := max(min(leastPatience, c.settings.RequestTimeout/3), 2*c.lastTook)
	var causes []error
	for {
		if next == nil && len(untried) > 0 {
			next, untried = c.connect(untried[0]), untried[1:]
		}
		if next != nil {
			next.put(ctx, newRequest(), answers)
			asked, next = append(asked, next), nil
		}
		if len(causes) == len(asked) {
			return nil, sarama.Wrap(sarama.ErrOutOfBrokers, causes...)
		}

		var impatient <-chan time.Time
		if len(untried) > 0 {
			impatient = time.After(patience)
		}
		select {
		case answer := <-answers:
			if answer.err == nil && accept != nil {
				answer.err = accept(answer.conn.address, answer.response)
			}
			if answer.err == nil {
				c.current, c.source, c.lastTook = answer.conn, answer.conn.address, time.Since(answer.conn.asked)
				return answer.response, nil
			}
			causes = append(causes, answer.err)
		case <-impatient:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *control) connect(address string) *controlConn {
	target := endpoint{
		id:      noBroker,
		address: func(context.Context) (string, error) { return address, nil },
		verify:  c.verify,
	}
	return &controlConn{AsyncBroker: newQueuedBroker(c.settings, target, func() {}), address: address}
}

// close hangs up. A later question goes to another broker first.
func (c *control) close() {
	if c.current != nil {
		c.current.stop()
		c.current = nil
	}
}

// put sends one request, whose outcome goes to answers in any case.
func (conn *controlConn) put(ctx context.Context, request kmsg.Request, answers chan<- controlAnswer) {
	conn.asked = time.Now()
	done := func(response kmsg.Response, err error) { answers <- controlAnswer{conn, response, err} }
	if err := conn.send(ctx, request, done); err != nil {
		done(nil, err)
	}
}

package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/logging"
)

// Conn is a connection to one address, for requests other than Produce.
type Conn interface {
	// Do waits for a response until ctx ends or the Conn is closed. The request's
	// version is a ceiling.
	Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error)
	// WrittenAt returns when a socket was last written to, for a handshake or for a
	// request, or zero. It may be called during Do.
	WrittenAt() time.Time
	Close()
}

// Dial returns a Conn at once, which connects when it is first used. verify, if
// set, may refuse each new socket.
type Dial func(address string, verify Verify) Conn

// Verify checks a new socket before any other request is written to it.
type Verify func(address string, roundTrip RoundTrip) error

// RoundTrip sends a request on one socket and waits for its response.
type RoundTrip func(kmsg.Request) (kmsg.Response, error)

// Config is what all lookups of one producer share.
type Config struct {
	Sarama         *sarama.Config
	Directory      *Directory
	Dial           Dial
	RequestTimeout time.Duration
	Log            logging.Logger
}

// baseHedgeDelay is how long a broker may be silent before another is asked too. The
// dial, each step of a login and the request each have that long.
const baseHedgeDelay = 300 * time.Millisecond

// Hedge sends a request to one broker after another, without giving up on the
// earlier ones, and takes the first good response. So one silent broker costs a
// short delay and not a timeout. It is not safe for concurrent use.
type Hedge struct {
	conf   Config
	verify Verify
	// isFinal, if set, tells the errors that every broker would give.
	isFinal func(error) bool

	// Of the latest good response:
	conn    Conn // is asked first next time; nil after Close
	address string
	took    time.Duration
}

// hedgedAttempt is the request to one broker.
type hedgedAttempt struct {
	conn     Conn
	address  string
	began    time.Time
	took     time.Duration // from the request's write
	response kmsg.Response
	err      error
}

// waited returns for how long the broker has owed its next step.
func (a *hedgedAttempt) waited() time.Duration {
	if written := a.conn.WrittenAt(); written.After(a.began) {
		return time.Since(written)
	}
	return time.Since(a.began)
}

// NewHedge returns a Hedge that asks only brokers of the directory's cluster.
func NewHedge(conf Config) *Hedge { return &Hedge{conf: conf, verify: conf.Directory.VerifyMember} }

// Do returns the first response that accept, if set, has no objection to. Each
// broker gets its own request from newRequest. If all of them fail, the error
// matches sarama.ErrOutOfBrokers and each cause.
func (h *Hedge) Do(
	ctx context.Context,
	newRequest func() kmsg.Request,
	accept func(address string, response kmsg.Response) error,
) (kmsg.Response, error) {
	untried := h.conf.Directory.candidates()
	// The last address gets a new connection too, in case the fault lies with the
	// old one, but only after all the others.
	if i := slices.Index(untried, h.address); i >= 0 {
		untried = append(slices.Delete(untried, i, i+1), h.address)
	}

	ended := make(chan *hedgedAttempt, len(untried)+1)
	var attempts []*hedgedAttempt
	var winner *hedgedAttempt
	var running sync.WaitGroup
	defer func() {
		for _, a := range attempts {
			if a != winner {
				a.conn.Close()
			}
		}
		running.Wait()
	}()
	start := func(conn Conn, address string) {
		a, request := &hedgedAttempt{conn: conn, address: address, began: time.Now()}, newRequest()
		attempts = append(attempts, a)
		running.Go(func() {
			a.response, a.err = conn.Do(ctx, request)
			a.took = a.waited()
			ended <- a
		})
	}

	var causes []error
	for {
		switch {
		case h.conn != nil:
			start(h.conn, h.address)
			h.conn = nil
		case len(untried) > 0:
			start(h.conf.Dial(untried[0], h.verify), untried[0])
			untried = untried[1:]
		case len(causes) == len(attempts):
			return nil, sarama.Wrap(sarama.ErrOutOfBrokers, causes...)
		}

		a := h.await(ctx, ended, attempts[len(attempts)-1], len(untried) > 0)
		if a != nil && a.err == nil && accept != nil {
			a.err = accept(a.address, a.response)
		}
		switch {
		case a != nil && a.err == nil:
			winner, h.conn, h.address, h.took = a, a.conn, a.address, a.took
			return a.response, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case a == nil:
		case h.isFinal != nil && h.isFinal(a.err):
			return nil, a.err
		default:
			causes = append(causes, a.err)
		}
	}
}

// await returns the next attempt to end. It returns nil if ctx ends first, or if there
// is another broker to ask and the latest has been silent for too long.
func (h *Hedge) await(ctx context.Context, ended <-chan *hedgedAttempt, latest *hedgedAttempt, another bool) *hedgedAttempt {
	for {
		var due <-chan time.Time
		if another {
			left := h.delay() - latest.waited()
			if left <= 0 {
				return nil
			}
			due = time.After(left)
		}
		select {
		case a := <-ended:
			return a
		case <-ctx.Done():
			return nil
		case <-due:
		}
	}
}

// delay is max(min(300 ms, RequestTimeout/3), 2 * the latest response time). The
// last term keeps a slow link from costing a second connection each time.
func (h *Hedge) delay() time.Duration {
	return max(min(baseHedgeDelay, h.conf.RequestTimeout/3), 2*h.took)
}

// Close hangs up. The Hedge stays usable, and asks another broker first.
func (h *Hedge) Close() {
	if h.conn != nil {
		h.conn.Close()
		h.conn = nil
	}
}

package saramapipe

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
)

// minTrialTime is the least time that a broker gets for a request that it may ignore.
const minTrialTime = time.Second

// errIgnored ends a connection on which such a request holds up all others.
var errIgnored = errors.New("saramapipe: the broker does not answer the request")

// link is a connection that lookups and records share, and the [requestSource] of its
// AsyncBroker. Lookups go first. Until it carries records it is a spare, and knows only
// an address.
type link struct {
	pool    *linkPool
	broker  *AsyncBroker
	records atomic.Pointer[produceConn] // set once
	ready   atomic.Bool
	// steppedAt is when a dial or a login last moved on.
	steppedAt atomic.Pointer[time.Time]

	// Only the writer uses these.
	dialledAt  time.Time
	loginTime  time.Duration // from the dial to being ready
	skipVerify bool
	identified bool // its metrics count for its broker
	carried    bool // the socket has carried records

	// pool.mu guards these.
	spareAddress string
	queue        []*lookup
	unanswered   int // lookups in flight
	answeredAt   time.Time
	holders      int
	exclusive    bool // to its holder
	fallback     bool // it was opened although another was ready
	trial        *trial
	// suspect says that the socket has carried a trial request that got no response, and
	// which is then the likely cause of its end.
	suspect bool
}

// lookup is a request other than Produce, which someone waits for.
type lookup struct {
	request   kmsg.Request
	writtenAt atomic.Pointer[time.Time]
	done      func(kmsg.Response, error)
}

// trial is the request of [linkPool.SendFirst] in flight. No record follows it until it
// has ended. Its time starts once the lookups ahead of it are answered, and is
// max(minTrialTime, 2 * loginTime).
type trial struct {
	ahead int
	limit time.Duration
	timer *time.Timer
}

func (l *link) address(context.Context) (string, error) {
	l.dialledAt = time.Now()
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.suspect = false
	return l.addressLocked()
}

func (l *link) addressLocked() (string, error) {
	if records := l.records.Load(); records != nil {
		return l.pool.directory.Address(records.engineConn.Broker)
	}
	return l.spareAddress, nil
}

func (l *link) onWrite() {
	if !l.ready.Load() {
		l.steppedAt.Store(new(time.Now()))
	}
}

// verify guards against an address having passed to another cluster. That takes a round
// trip, unless the handshake has brought the response or a Metadata request is waiting anyway.
// So the first socket that is opened for a broker's records skips it.
func (l *link) verify(address string, early kmsg.Response, roundTrip cluster.RoundTrip) (err error) {
	if !l.skipVerify {
		if early != nil && l.hasLookups() && l.pool.directory.VerifyMember(address, early, nil) != nil {
			early = nil // Only a lookup's own response can show that this cluster has replaced ours.
		}
		var used *lookup
		var response kmsg.Response
		var failure error
		err = l.pool.directory.VerifyMember(address, early, func(request kmsg.Request) (kmsg.Response, error) {
			if used = l.takeMetadata(); used != nil {
				request = used.request
			}
			response, failure = roundTrip(request)
			return response, failure
		})
		if used != nil {
			defer l.lookupEnded(used, response, failure)
		}
	}
	if err == nil {
		l.loginTime = time.Since(l.dialledAt)
		l.ready.Store(true)
		l.pool.retireSpares()
	}
	return err
}

func (l *link) takeMetadata() *lookup {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if len(l.queue) == 0 || l.queue[0].request.Key() != kmsg.Metadata.Int16() {
		return nil
	}
	return l.takeLocked()
}

func (l *link) takeLocked() *lookup {
	first := l.queue[0]
	l.queue = slices.Delete(l.queue, 0, 1)
	l.unanswered++
	first.writtenAt.Store(new(time.Now()))
	return first
}

func (l *link) add(waiting *lookup) error {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if l.pool.closed {
		return ErrBrokerClosed
	}
	l.queue = append(l.queue, waiting)
	l.broker.wake.Notify()
	return nil
}

func (l *link) withdraw(waiting *lookup) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.queue = slices.DeleteFunc(l.queue, func(queued *lookup) bool { return queued == waiting })
}

func (l *link) hasLookups() bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return len(l.queue) > 0
}

func (l *link) hasRecords() bool {
	records := l.records.Load()
	return records != nil && records.wanted()
}

func (l *link) wanted() bool { return l.hasLookups() || l.hasRecords() }

func (l *link) next() (*call, time.Time) {
	records := l.records.Load()
	if records != nil && !l.identified {
		l.identified = true
		l.broker.metrics.Identify(records.engineConn.Broker)
		l.broker.metrics.Connected()
	}
	if c, onTrial := l.nextLookup(); c != nil || onTrial || records == nil {
		return c, time.Time{}
	}
	c, askAgain := records.next()
	l.carried = l.carried || c != nil
	return c, askAgain
}

func (l *link) nextLookup() (c *call, onTrial bool) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	switch first := l.pool.first; {
	case len(l.queue) > 0:
		sent := l.takeLocked()
		c = &call{request: sent.request, done: func(response kmsg.Response, err error) { l.lookupEnded(sent, response, err) }}
	case first != nil:
		l.pool.first, l.suspect = nil, true
		l.trial = &trial{ahead: l.unanswered, limit: max(minTrialTime, 2*l.loginTime)}
		l.timeTrialLocked()
		c = &call{request: first.request}
		c.done = func(response kmsg.Response, err error) {
			first.done(response, err)
			l.trialEnded(err != nil && c.maybeWritten)
		}
	}
	return c, l.trial != nil
}

// lookupEnded queues a lookup again if it was lost to a trial request.
func (l *link) lookupEnded(sent *lookup, response kmsg.Response, err error) {
	l.pool.mu.Lock()
	if l.unanswered--; err == nil {
		l.answeredAt = time.Now()
	}
	if l.trial != nil {
		l.trial.ahead--
		l.timeTrialLocked()
	}
	l.pool.mu.Unlock()
	if err == nil || errors.Is(err, sarama.ErrUnsupportedVersion) || !l.excuses(err) || l.add(sent) != nil {
		sent.done(response, err)
	}
}

func (l *link) timeTrialLocked() {
	if l.trial.ahead == 0 {
		l.trial.timer = time.AfterFunc(l.trial.limit, func() { l.broker.reconnect(errIgnored) })
	}
}

func (l *link) trialEnded(unanswered bool) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if l.trial.timer != nil {
		l.trial.timer.Stop()
	}
	l.trial, l.suspect = nil, unanswered
	l.broker.wake.Notify()
	l.pool.retireSparesLocked()
}

// excuses reports whether the end of the socket is put down to a trial request. A timeout
// is not: it means that an earlier request went unanswered.
func (l *link) excuses(end error) bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.suspect && l.broker.ctx.Err() == nil && !errors.Is(end, os.ErrDeadlineExceeded)
}

func (l *link) unreachable(cause error) {
	if records := l.records.Load(); records != nil {
		records.unreachable(cause)
	}
}

// disconnected prompts no refresh for a socket that carried only lookups, since that would
// open the next.
func (l *link) disconnected(planned bool) {
	planned = planned || !l.carried
	l.socketEnded(nil)
	if records := l.records.Load(); records != nil {
		records.disconnected(planned)
	}
}

// socketEnded fails the waiting lookups with cause, unless that is nil.
func (l *link) socketEnded(cause error) {
	l.skipVerify, l.carried = false, false
	l.ready.Store(false)
	var failed []*lookup
	l.pool.mu.Lock()
	if cause != nil {
		failed, l.queue = l.queue, nil
		l.pool.makeWayLocked(l)
	}
	l.pool.retireSparesLocked()
	l.pool.mu.Unlock()
	for _, waiting := range failed {
		waiting.done(nil, cause)
	}
}

// linkHold is one user's hold on a link, as a [cluster.Conn].
type linkHold struct {
	link     *link
	address  string
	latest   atomic.Pointer[lookup]
	released bool // guarded by pool.mu
}

func (h *linkHold) Address() string { return h.address }

// Do differs from [AsyncBroker.Do] in that version 0 means version 0.
func (h *linkHold) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	waiting := &lookup{request: request}
	h.latest.Store(waiting)
	defer h.link.withdraw(waiting)
	return awaitResponse(ctx, request, func(ctx context.Context, _ kmsg.Request, done func(kmsg.Response, error)) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		waiting.done = done
		return h.link.add(waiting)
	})
}

func (h *linkHold) Progress() (at time.Time, written bool) {
	if latest := h.latest.Load(); latest != nil {
		if at := latest.writtenAt.Load(); at != nil {
			return *at, true
		}
	}
	return *h.link.steppedAt.Load(), false
}

func (h *linkHold) Close() { h.link.pool.release(h) }

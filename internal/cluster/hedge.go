package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// baseHedgeDelay is how long a broker may be silent before another is asked too. The
	// dial, each step of a login and the request each have that long.
	baseHedgeDelay = 300 * time.Millisecond
	// firstHedgeDelay stands in while the round trip is unknown. It is TCP's first timeout.
	firstHedgeDelay = time.Second
)

// Hedge sends a request to one broker after another, without giving up on the
// earlier ones, and takes the first good response. So one silent broker costs a
// short delay and not a timeout. It is not safe for concurrent use.
type Hedge struct {
	conf Config
	// isFinal, if set, tells the errors that every broker would give.
	isFinal func(error) bool
	// alone has each attempt use a connection of its own.
	alone bool
	// only, if set, are all the addresses to ask, each on a connection of its own.
	only []string
	// preferred, if set, is the first address to be dialled.
	preferred string
	// avoided are the addresses that are asked last, in this order.
	avoided []string

	reached bool // the latest call wrote its request to some broker

	// Of the latest good response:
	address string
	took    time.Duration
}

// route is a way to a broker: a ready connection, or an address to connect to.
type route struct {
	address string
	conn    Conn
	connect func(address string) Conn
}

// hedgedAttempt is the request to one broker.
type hedgedAttempt struct {
	conn     Conn
	began    time.Time
	took     time.Duration // from the request's write
	response kmsg.Response
	err      error
}

// waited returns for how long the broker has owed its next step.
func (a *hedgedAttempt) waited() time.Duration {
	if at, _ := a.conn.Progress(); at.After(a.began) {
		return time.Since(at)
	}
	return time.Since(a.began)
}

// NewHedge returns a Hedge that has asked no broker yet.
func NewHedge(conf Config) *Hedge { return &Hedge{conf: conf} }

// routes puts what costs least first: the ready connections, the brokers that records need
// a connection to anyway, the other brokers, and the seeds. The first ready connection's
// broker gets a new one too, in case the fault lies with the old one, but last of all.
func (h *Hedge) routes() (routes []route) {
	network, seen := h.conf.Network, map[string]bool{"": true}
	if h.only != nil {
		for _, address := range h.only {
			routes = append(routes, route{address: address, connect: network.Dial})
		}
		return routes
	}
	connect := network.Dial
	if !h.alone {
		connect = network.Share
		for _, conn := range network.Ready() {
			routes, seen[conn.Address()] = append(routes, route{address: conn.Address(), conn: conn}), true
		}
	}
	ready := len(routes)
	for _, address := range slices.Concat([]string{h.preferred}, network.InUse(), h.conf.Directory.candidates()) {
		if !seen[address] {
			routes, seen[address] = append(routes, route{address: address, connect: connect}), true
		}
	}
	if ready > 0 {
		routes = append(routes, route{address: routes[0].address, connect: network.Dial})
	}
	slices.SortStableFunc(routes, func(a, b route) int {
		return slices.Index(h.avoided, a.address) - slices.Index(h.avoided, b.address)
	})
	return routes
}

// avoidLatest has the broker of the latest response asked last, if the cluster has others.
// Of n brokers at most n-1 are avoided, so that they take turns.
func (h *Hedge) avoidLatest() {
	h.avoided = append(slices.DeleteFunc(h.avoided, func(address string) bool { return address == h.address }), h.address)
	most := max(h.conf.Directory.brokers()-1, 0)
	h.avoided = h.avoided[max(len(h.avoided)-most, 0):]
}

// Do returns the first response that accept, if set, has no objection to. Each
// broker gets its own request from newRequest. If all of them fail, the error
// matches sarama.ErrOutOfBrokers and each cause.
func (h *Hedge) Do(
	ctx context.Context,
	newRequest func() kmsg.Request,
	accept func(address string, response kmsg.Response) error,
) (kmsg.Response, error) {
	routes := h.routes()
	ended := make(chan *hedgedAttempt, len(routes))
	var attempts []*hedgedAttempt
	var running sync.WaitGroup
	ctx, giveUp := context.WithCancel(ctx)
	defer func() {
		giveUp()
		running.Wait()
		h.release(routes)
	}()

	var causes []error
	for {
		if len(attempts) < len(routes) {
			next := &routes[len(attempts)]
			if next.conn == nil {
				next.conn = next.connect(next.address)
			}
			a, request := &hedgedAttempt{conn: next.conn, began: time.Now()}, newRequest()
			attempts = append(attempts, a)
			running.Go(func() {
				a.response, a.err = a.conn.Do(ctx, request)
				a.took = a.waited()
				ended <- a
			})
		} else if len(causes) == len(attempts) {
			return nil, sarama.Wrap(sarama.ErrOutOfBrokers, causes...)
		}

		a := h.await(ctx, ended, attempts[len(attempts)-1], len(attempts) < len(routes))
		if a != nil && a.err == nil && accept != nil {
			a.err = accept(a.conn.Address(), a.response)
		}
		switch {
		case a != nil && a.err == nil:
			h.address, h.took = a.conn.Address(), min(a.took, h.delay())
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

func (h *Hedge) release(routes []route) {
	h.reached = false
	for _, r := range routes {
		if r.conn != nil {
			_, written := r.conn.Progress()
			h.reached = h.reached || written
			r.conn.Close()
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

// delay is max(min(300 ms, RequestTimeout/3), 2 * the latest response time). The last term
// keeps a slow link from costing a second connection each time. It can at most double with
// each response, since one may have waited behind records.
func (h *Hedge) delay() time.Duration {
	base := baseHedgeDelay
	if h.address == "" {
		base = firstHedgeDelay
	}
	return max(min(base, h.conf.RequestTimeout/3), 2*h.took)
}

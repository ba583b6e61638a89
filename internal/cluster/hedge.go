package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// baseHedgeDelay is how long a broker may be silent before another is asked too.
	baseHedgeDelay = 300 * time.Millisecond
	// firstHedgeDelay stands in until a response has been timed. It gives that long to each
	// of the seven round trips of a lookup over a new connection with TLS and SCRAM.
	firstHedgeDelay = 7 * baseHedgeDelay
)

// Hedge sends a request to one broker after another, without giving up on the
// earlier ones, and takes the first good response. So one silent broker costs a
// short delay and not a timeout. It is not safe for concurrent use.
type Hedge struct {
	conf Config
	// isFinal, if set, tells the errors that every broker would give.
	isFinal func(error) bool
	// only, if set, are all the addresses to ask, each on a new connection.
	only []string
	// avoided are the addresses that are asked last, in this order.
	avoided []string

	written bool // the latest call wrote its request to some broker

	// Of the latest good response, and of the latest that needed a login:
	address             string
	took, tookWithLogin time.Duration
}

// route is a way to a broker: its control connection unless one of the other fields is set.
type route struct {
	address string
	anew    bool   // a new connection, although there may be one
	queue   *Queue // a produce connection's
}

// hedgedAttempt is the request to one broker.
type hedgedAttempt struct {
	reply
	address string
	took    time.Duration
}

// NewHedge returns a Hedge that has asked no broker yet.
func NewHedge(conf Config) *Hedge { return &Hedge{conf: conf} }

// routes puts what costs least first: the open control connections, the broker that answered
// last, the other brokers, and the seeds. Then the first open connection's broker gets a new
// one, in case the fault lies with the old. The produce connections come last, or with
// [Config.AvoidDials] ahead of any new one.
func (h *Hedge) routes() (routes []route) {
	if h.only != nil {
		for _, address := range h.only {
			routes = append(routes, route{address: address, anew: true})
		}
		return routes
	}
	open, candidates, seen := h.conf.Control.addresses(), h.conf.Directory.candidates(), map[string]bool{}
	if latest := slices.Index(candidates, h.address); latest > 0 {
		candidates = slices.Insert(candidates, 0, h.address)
	}
	for _, address := range slices.Concat(open, candidates) {
		if !seen[address] {
			routes, seen[address] = append(routes, route{address: address}), true
		}
	}
	if len(open) > 0 {
		routes = append(routes, route{address: open[0], anew: true})
	}
	at := len(routes)
	if h.conf.AvoidDials {
		at = len(open)
	}
	for address, queue := range h.conf.produceQueues() {
		routes = slices.Insert(routes, at, route{address: address, queue: queue})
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
	ended := make(chan hedgedAttempt, len(routes))
	var running sync.WaitGroup
	var written atomic.Bool
	ctx, giveUp := context.WithCancel(ctx)
	defer func() {
		giveUp()
		running.Wait()
		h.written = written.Load()
	}()

	var causes []error
	for began := 0; len(causes) < len(routes); {
		if began < len(routes) {
			next, request := routes[began], newRequest()
			began++
			running.Go(func() {
				a := h.attempt(ctx, next, request)
				written.CompareAndSwap(false, a.written)
				ended <- a
			})
		}
		var due <-chan time.Time
		if began < len(routes) {
			due = time.After(h.delay())
		}
		var a hedgedAttempt
		select {
		case a = <-ended: // It ends with ctx too.
		case <-due:
			continue
		}

		if a.err == nil && accept != nil {
			a.err = accept(a.address, a.response)
		}
		switch {
		case a.err == nil:
			h.address, h.took = a.address, min(a.took, h.delay())
			if a.dialled {
				h.tookWithLogin = h.took
			}
			return a.response, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case h.isFinal != nil && h.isFinal(a.err):
			return nil, a.err
		}
		causes = append(causes, a.err)
	}
	return nil, sarama.Wrap(sarama.ErrOutOfBrokers, causes...)
}

func (h *Hedge) attempt(ctx context.Context, r route, request kmsg.Request) hedgedAttempt {
	a, began := hedgedAttempt{address: r.address}, time.Now()
	if r.queue != nil {
		a.reply = h.conf.askBehindRecords(ctx, r.queue, request)
	} else {
		a.reply = h.conf.Control.ask(ctx, r, request, controlIdleTime)
	}
	a.took = time.Since(began)
	return a
}

// delay is max(min(300 ms, RequestTimeout/3), 2 * the latest response times). The last term
// keeps a slow link from costing a second connection each time. It can at most double with each response.
func (h *Hedge) delay() time.Duration {
	base := baseHedgeDelay
	if h.address == "" {
		base = firstHedgeDelay
	}
	return max(min(base, h.conf.RequestTimeout/3), 2*h.took, 2*h.tookWithLogin)
}

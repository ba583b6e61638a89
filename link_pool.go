package saramapipe

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/metrics"
)

// fallbackLinger is how long a spare link outlasts its last response if it was opened
// because the others did not serve, which may well go on.
const fallbackLinger = 10 * time.Second

// linkPool is a producer's links: the first connection to each broker that it has records
// for, and the spares that lookups need while no other serves. It is the producer's
// [cluster.Network].
type linkPool struct {
	settings  *settings
	directory *cluster.Directory
	writers   sync.WaitGroup

	mu     sync.Mutex // guards the fields below, and some of each link's
	links  []*link
	first  *lookup     // see SendFirst
	linger *time.Timer // for the latest fallback
	closed bool
}

var _ cluster.Network = (*linkPool)(nil)

// attach returns the connection for a broker's records, which is a spare to its address
// if there is one.
func (p *linkPool) attach(records *produceConn) *AsyncBroker {
	p.mu.Lock()
	defer p.mu.Unlock()
	address, _ := p.directory.Address(records.engineConn.Broker) // Without one, no spare matches.
	l := p.findLocked(address)
	if l == nil || !l.records.CompareAndSwap(nil, records) {
		l = p.openLocked(address, records)
	}
	p.retireSparesLocked()
	return l.broker
}

// findLocked returns a link to address that may be shared, or nil.
func (p *linkPool) findLocked(address string) *link {
	for _, l := range p.links {
		if own, _ := l.addressLocked(); !l.exclusive && strings.EqualFold(own, address) {
			return l
		}
	}
	return nil
}

// openLocked starts a link's writer, which dials once there is something to send.
func (p *linkPool) openLocked(address string, records *produceConn) *link {
	l := &link{pool: p, spareAddress: address, skipVerify: records != nil, fallback: slices.ContainsFunc(p.links, (*link).isReady)}
	l.records.Store(records)
	l.steppedAt.Store(new(time.Time))
	target := endpoint{id: metrics.NoBroker, address: l.address, verify: l.verify, question: p.directory.MemberQuestion, onWrite: l.onWrite, shared: l}
	if records != nil {
		target.id, l.identified = records.engineConn.Broker, true
	}
	l.broker = newAsyncBroker(p.settings, target, l)
	if p.closed {
		close(l.broker.stopped)
		return l
	}
	p.links = append(p.links, l)
	p.writers.Go(func() {
		defer close(l.broker.stopped)
		l.broker.run()
		l.socketEnded(ErrBrokerClosed)
	})
	return l
}

func (l *link) isReady() bool { return l.ready.Load() }

func (p *linkPool) holdLocked(l *link) cluster.Conn {
	l.holders++
	address, _ := l.addressLocked() // Without one, the dial fails.
	return &linkHold{link: l, address: address}
}

func (p *linkPool) Ready() []cluster.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	ready := slices.DeleteFunc(slices.Clone(p.links), func(l *link) bool { return !l.isReady() || l.exclusive })
	slices.SortStableFunc(ready, func(a, b *link) int {
		if a.unanswered != b.unanswered {
			return a.unanswered - b.unanswered
		}
		return b.answeredAt.Compare(a.answeredAt)
	})
	conns := make([]cluster.Conn, len(ready))
	for i, l := range ready {
		conns[i] = p.holdLocked(l)
	}
	return conns
}

func (p *linkPool) InUse() (addresses []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if address, err := l.addressLocked(); err == nil && !l.exclusive {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (p *linkPool) Share(address string) cluster.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.findLocked(address)
	if l == nil {
		l = p.openLocked(address, nil)
	}
	// A request that was given up on holds up all behind it. A new socket mends that, if no
	// records would pay for it.
	if l.holders == 0 && l.unanswered > 0 && l.broker.inFlight() == l.unanswered {
		l.broker.reconnect(errIdle)
	}
	return p.holdLocked(l)
}

func (p *linkPool) Dial(address string) cluster.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.openLocked(address, nil)
	l.exclusive = true
	return p.holdLocked(l)
}

func (p *linkPool) SendFirst(request kmsg.Request, done func(kmsg.Response, error)) (withdraw func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.first = &lookup{request: request, done: done}
	return func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		waiting := p.first != nil
		p.first = nil
		return waiting
	}
}

func (p *linkPool) release(h *linkHold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !h.released {
		h.released, h.link.exclusive = true, false
		h.link.holders--
		p.retireSparesLocked()
	}
}

func (p *linkPool) retireSpares() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireSparesLocked()
}

// retireSparesLocked closes each spare that no one holds if it has failed its last user, or
// if the records' own connections can take its place.
func (p *linkPool) retireSparesLocked() {
	if p.closed || !slices.ContainsFunc(p.links, (*link).isFreeSpare) {
		return
	}
	served := slices.ContainsFunc(p.links, func(l *link) bool { return l.isReady() && l.records.Load() != nil })
	lingering := false
	p.links = slices.DeleteFunc(p.links, func(l *link) bool {
		switch {
		case !l.isFreeSpare():
			return false
		case !l.isReady() || l.unanswered > 0:
		case !served || l.trial != nil:
			return false
		case l.fallback && time.Since(l.answeredAt) < fallbackLinger:
			lingering = true
			return false
		}
		l.broker.cancel(ErrBrokerClosed)
		return true
	})
	if lingering && p.linger == nil {
		p.linger = time.AfterFunc(fallbackLinger, p.retireSpares)
	} else if lingering {
		p.linger.Reset(fallbackLinger)
	}
}

// makeWayLocked follows a failed dial. If that was for records, it closes the spares that no
// one holds at the same address, since the broker may limit connections.
func (p *linkPool) makeWayLocked(failed *link) {
	if p.closed || failed.records.Load() == nil {
		return
	}
	address, _ := failed.addressLocked() // Without one, no spare matches.
	p.links = slices.DeleteFunc(p.links, func(l *link) bool {
		inTheWay := l.isFreeSpare() && strings.EqualFold(l.spareAddress, address)
		if inTheWay {
			l.broker.cancel(ErrBrokerClosed)
		}
		return inTheWay
	})
}

func (l *link) isFreeSpare() bool { return l.holders == 0 && l.records.Load() == nil }

// reconnectSpares is for a cluster that has been replaced.
func (p *linkPool) reconnectSpares(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if l.records.Load() == nil {
			l.broker.reconnect(cause)
		}
	}
}

// close fails whatever is on the links, and waits for their goroutines.
func (p *linkPool) close() {
	defer p.writers.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.linger != nil {
		p.linger.Stop()
	}
	for _, l := range p.links {
		l.broker.cancel(ErrBrokerClosed)
	}
}

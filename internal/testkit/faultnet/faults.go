package faultnet

import "slices"

type faultKind int

const (
	refusal faultKind = iota
	silence
	stall
)

type fault struct {
	kind    faultKind
	brokers selection
}

// selection is a set of broker addresses; an empty one selects every broker.
type selection []string

func (s selection) has(broker string) bool { return len(s) == 0 || slices.Contains(s, broker) }

// Cut closes the connections to the given brokers. Frames on their way are lost.
func (l *Link) Cut(brokers ...string) {
	for _, c := range l.connsTo(brokers) {
		c.cut()
	}
}

// Refuse fails dials to the given brokers until restore is called. Open
// connections carry on.
func (l *Link) Refuse(brokers ...string) (restore func()) {
	return l.inflict(refusal, brokers)
}

// Silence discards all traffic to and from the given brokers, with no reset.
// Dials still succeed. After restore new connections work, but the silenced
// ones stay dead, as they do behind a load balancer that has forgotten them.
func (l *Link) Silence(brokers ...string) (restore func()) {
	restore = l.inflict(silence, brokers)
	for _, c := range l.connsTo(brokers) {
		c.silent.Store(true)
	}
	return restore
}

// Stall stops reading what the client sends to the given brokers, even in the
// middle of a frame, until resume is called. The client's writes block once the
// socket buffers are full. Answers still arrive, and nothing is lost.
func (l *Link) Stall(brokers ...string) (resume func()) {
	return l.inflict(stall, brokers)
}

func (l *Link) inflict(kind faultKind, brokers selection) (undo func()) {
	return register(l, &l.faults, &fault{kind, slices.Clone(brokers)})
}

// register adds item to one of l's lists. The list is copied on every change,
// so that it can be read after l.mu is released.
func register[T comparable](l *Link, list *[]T, item T) (remove func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*list = append(slices.Clone(*list), item)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		*list = slices.DeleteFunc(slices.Clone(*list), func(other T) bool { return other == item })
		l.notifyLocked()
	}
}

func (l *Link) connsTo(brokers selection) []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	var conns []*conn
	for c := range l.conns {
		if brokers.has(c.broker) {
			conns = append(conns, c)
		}
	}
	return conns
}

func (l *Link) suffersLocked(kind faultKind, broker string) bool {
	return slices.ContainsFunc(l.faults, func(f *fault) bool { return f.kind == kind && f.brokers.has(broker) })
}

// refuses reports whether a dial to broker must fail, and counts it if so.
func (l *Link) refuses(broker string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.suffersLocked(refusal, broker) {
		return false
	}
	l.statsLocked(broker).Refused++
	l.notifyLocked()
	return true
}

// awaitReadable returns once broker is not stalled, or abort is closed.
func (l *Link) awaitReadable(broker string, abort <-chan struct{}) {
	for {
		l.mu.Lock()
		if !l.suffersLocked(stall, broker) {
			l.mu.Unlock()
			return
		}
		changed := l.changedLocked()
		l.mu.Unlock()

		select {
		case <-changed:
		case <-abort:
			return
		}
	}
}

package cluster

import (
	"slices"
	"sync"

	"github.com/saramapipe/saramapipe/internal/cluster/saramaclient"
)

// View is where the user's client looks for its cluster.
type View = saramaclient.View

// Whereabouts is what a client's view says about the cluster that it is on.
type Whereabouts int

const (
	// Stayed means that it is on ours.
	Stayed Whereabouts = iota
	// Renewed means that it has replaced its brokers by others at our cluster's addresses.
	// That is usual after a failure, but the addresses may lead elsewhere by now.
	Renewed
	// Left means that it is closed, or has no address that is known to lead to our cluster.
	Left
)

// membership is the addresses that have led to our cluster. It is safe for concurrent use.
type membership struct {
	mu        sync.Mutex // guards the fields below
	addresses map[string]bool
	added     chan struct{} // if set, closed by the next add
	leaving   bool          // another cluster is about to replace ours
	renewals  int           // the client's, when its cluster was last asked for
}

func (m *membership) locate(view View) Whereabouts {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case view.Closed || m.leaving || m.allForeignLocked(view.Addresses):
		return Left
	case view.Renewals > m.renewals:
		return Renewed
	}
	return Stayed
}

func (m *membership) allForeign(addresses []string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.allForeignLocked(addresses)
}

func (m *membership) allForeignLocked(addresses []string) bool {
	return len(m.addresses) > 0 && len(addresses) > 0 &&
		!slices.ContainsFunc(addresses, func(address string) bool { return m.addresses[address] })
}

// add takes the addresses of the client's view and of brokers. With replace, it forgets all others.
func (m *membership) add(view View, brokers []string, replace bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if replace || m.addresses == nil {
		m.addresses = map[string]bool{}
	}
	for _, address := range slices.Concat(view.Addresses, brokers) {
		m.addresses[address] = true
	}
	m.renewals, m.leaving = view.Renewals, false
	if m.added != nil {
		close(m.added)
		m.added = nil
	}
}

func (m *membership) nextAdd() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.added == nil {
		m.added = make(chan struct{})
	}
	return m.added
}

// leave makes every view count as [Left] until add.
func (m *membership) leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leaving = true
}

func (m *membership) isEmpty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.addresses) == 0
}

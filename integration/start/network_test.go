package start_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"regexp"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// network counts round trips exactly. It holds each dial and everything that a broker sends
// until the whole process is waiting, and then lets all of it arrive: that is one round trip.
//
// A virtual clock could not do this, since sarama waits for responses under a mutex.
type network struct {
	kfake.VirtualNetwork

	mu       sync.Mutex
	held     []chan struct{}
	inTurn   bool           // otherwise nothing is held
	dials    int            // that succeeded
	open     map[string]int // by address
	limit    int            // on the open connections to one address, unless 0
	closeLag time.Duration  // for which a closed connection still counts; a refusal takes twice that
	silent   string         // an address from which nothing arrives
}

// travel returns a channel that is closed when something that starts now arrives.
func (n *network) travel() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	arrival := make(chan struct{})
	if n.inTurn {
		n.held = append(n.held, arrival)
	} else {
		close(arrival)
	}
	return arrival
}

// arrive ends a turn, and reports whether anything was on its way.
func (n *network) arrive(holdMore bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	held := n.held
	n.held, n.inTurn = nil, holdMore
	for _, arrival := range held {
		close(arrival)
	}
	return len(held) > 0
}

// roundTrips runs a program, and returns -1 if it waits for anything but the network.
func (n *network) roundTrips(program func()) (count int) {
	n.arrive(true)
	done := make(chan struct{})
	go func() {
		defer close(done)
		program()
	}()
	defer func() { <-done }()
	defer n.arrive(false)
	for ; ; count++ {
		awaitStandstill()
		select {
		case <-done:
			return count
		default:
		}
		if !n.arrive(true) {
			return -1
		}
	}
}

// waiting matches the first line of the stack of a goroutine that only another can wake.
var waiting = regexp.MustCompile(`^goroutine \d+ \[(chan |select|sync\.|synctest|sleep|IO wait)`)

var dump = make([]byte, 4<<20)

// awaitStandstill returns once no other goroutine can run. A dump stops the world, so it
// shows them all at one moment.
func awaitStandstill() {
	for busy := 2; busy > 1; {
		for range 100 {
			runtime.Gosched()
		}
		busy = 0
		for stack := range bytes.SplitSeq(dump[:runtime.Stack(dump, true)], []byte("\n\n")) {
			if !waiting.Match(stack) {
				busy++
			}
		}
	}
}

func (n *network) Dial(_, address string) (net.Conn, error) {
	<-n.travel()
	broker, err := n.DialContext(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	admitted, closeLag := n.admit(address)
	if !admitted {
		_ = broker.Close()
		time.Sleep(2 * closeLag)
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	client, relay := net.Pipe()
	go func() {
		_, _ = io.Copy(broker, relay)
		_ = broker.Close()
		time.Sleep(closeLag)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.open[address]--
	}()
	go n.relayResponses(address, broker, relay)
	return client, nil
}

func (n *network) admit(address string) (admitted bool, closeLag time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if admitted = n.limit == 0 || n.open[address] < n.limit; admitted {
		n.dials++
		n.open[address]++
	}
	return admitted, n.closeLag
}

func (n *network) relayResponses(address string, broker, client net.Conn) {
	type packet struct {
		data    []byte
		arrival <-chan struct{}
	}
	packets := make(chan packet, 1000)
	defer close(packets)
	go func() {
		defer func() { _ = client.Close() }()
		for p := range packets {
			<-p.arrival
			_, _ = client.Write(p.data)
		}
	}()
	for {
		data := make([]byte, 16<<10)
		size, err := broker.Read(data)
		if err != nil {
			return
		}
		n.mu.Lock()
		silent := n.silent == address
		n.mu.Unlock()
		if !silent {
			packets <- packet{data[:size], n.travel()}
		}
	}
}

// set changes the network's faults.
func (n *network) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

// connections lets everything come to rest, and returns how many were ever made and are open.
func (n *network) connections() (made, open int) {
	awaitStandstill()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, count := range n.open {
		open += count
	}
	return n.dials, open
}

package kafkatest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// Ports come from below every system's ephemeral range, so that no outgoing
// connection takes the port of a node while it is down.
const (
	firstPort = 15000
	lastPort  = 32000
)

// handedOut holds the addresses given to this process's nodes, which look free
// until the node listens.
var handedOut sync.Map

func freeAddr() (string, error) {
	var err error
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(lastPort-firstPort))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", addr); err == nil {
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("no free loopback port between %d and %d: %w", firstPort, lastPort, err)
}

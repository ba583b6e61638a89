// Package link delays and drops IP packets between a client and its broker, and measures
// a round trip. The proxy of the other rows is package faultnet.
package link

import (
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/sleep"
)

// A broker listens on NearHost and advertises FarHost. Both exist only in the
// benchmark's own network namespace.
const (
	NearHost = "192.0.2.1"
	FarHost  = "192.0.2.2"
)

const (
	mtu = 9000
	// heldPackets bounds the packets on the link, at some 300 MB.
	heldPackets = 1 << 15
)

// Packets is a link that delays IP packets, so that TCP's window is felt. What
// is sent to FarHost comes back half a round trip later with its addresses
// swapped, and so reaches NearHost.
type Packets struct {
	device  io.ReadWriteCloser
	path    atomic.Pointer[path]
	running sync.WaitGroup
}

// path is what a packet meets in each direction.
type path struct {
	delay time.Duration
	loss  float64
}

type heldPacket struct {
	bytes []byte
	due   time.Time
}

func reflectPackets(device io.ReadWriteCloser) *Packets {
	p := &Packets{device: device}
	p.Set(0, 0)
	held, pool := make(chan heldPacket, heldPackets), make(chan []byte, heldPackets)
	p.running.Go(func() {
		defer close(held)
		for {
			var packet []byte
			select {
			case packet = <-pool:
			default:
				packet = make([]byte, mtu)
			}
			size, err := device.Read(packet[:mtu])
			if err != nil {
				return
			}
			if packet, path := packet[:size], p.path.Load(); swapAddresses(packet) && rand.Float64() >= path.loss {
				held <- heldPacket{packet, time.Now().Add(path.delay)}
			}
		}
	})
	p.running.Go(func() {
		var sleeper sleep.Sleeper
		defer sleeper.Close()
		for packet := range held {
			sleeper.Until(packet.due, nil)
			_, _ = device.Write(packet.bytes) // TCP makes up for a lost packet
			select {
			case pool <- packet.bytes:
			default:
			}
		}
	})
	return p
}

// swapAddresses reports whether the packet is IPv4. Its checksums stay valid.
func swapAddresses(packet []byte) bool {
	if len(packet) < 20 || packet[0]>>4 != 4 {
		return false
	}
	source, destination := (*[4]byte)(packet[12:]), (*[4]byte)(packet[16:])
	*source, *destination = *destination, *source
	return true
}

// Set changes the delay, and the share of packets that are lost. Each is lost by a chance
// of its own, so a client that sends more packets loses more, and no two runs are alike.
func (p *Packets) Set(roundTrip time.Duration, loss float64) {
	p.path.Store(&path{roundTrip / 2, loss})
}

// Close removes the device.
func (p *Packets) Close() {
	_ = p.device.Close()
	p.running.Wait()
}

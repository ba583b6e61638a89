// Package link delays IP packets between a client and its broker, and measures
// a round trip. The proxy of the other rows is package faultnet.
package link

import (
	"io"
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
	oneWay  atomic.Int64
	running sync.WaitGroup
}

type heldPacket struct {
	bytes []byte
	due   time.Time
}

func reflectPackets(device io.ReadWriteCloser) *Packets {
	p := &Packets{device: device}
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
			if packet = packet[:size]; swapAddresses(packet) {
				held <- heldPacket{packet, time.Now().Add(time.Duration(p.oneWay.Load()))}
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

// SetRoundTrip changes the delay.
func (p *Packets) SetRoundTrip(roundTrip time.Duration) { p.oneWay.Store(int64(roundTrip / 2)) }

// Close removes the device.
func (p *Packets) Close() {
	_ = p.device.Close()
	p.running.Wait()
}

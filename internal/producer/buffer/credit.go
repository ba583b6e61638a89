package buffer

import (
	"math"
	"sync/atomic"
)

// credit is room that senders take with one atomic operation, which costs less than a turn
// of a lock. Only take is safe for concurrent use.
type credit struct {
	granted int
	// state has the messages that were taken in its high half, and the bytes left in its low one.
	state atomic.Uint64
}

// grant follows a revoke.
func (c *credit) grant(bytes int) {
	c.granted = min(max(bytes, 0), math.MaxInt32)
	c.state.Store(uint64(c.granted))
}

func (c *credit) take(bytes int) bool {
	for {
		state := c.state.Load()
		if bytes <= 0 || bytes > int(uint32(state)) {
			return false
		}
		if c.state.CompareAndSwap(state, state+1<<32-uint64(bytes)) {
			return true
		}
	}
}

func (c *credit) used() (messages, bytes int) { return c.usedAt(c.state.Load()) }

func (c *credit) usedAt(state uint64) (messages, bytes int) {
	return int(state >> 32), c.granted - int(uint32(state))
}

// revoke ends the credit, and returns what was used of it.
func (c *credit) revoke() (messages, bytes int) {
	if c.granted > 0 {
		messages, bytes = c.usedAt(c.state.Swap(0))
		c.granted = 0
	}
	return messages, bytes
}

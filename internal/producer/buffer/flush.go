package buffer

import (
	"context"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

// FlushGroup is the messages that were accepted between one Flush and the next. An account
// links the groups that still have messages, so that a stuck one keeps no others in memory.
type FlushGroup struct {
	credit  credit
	pending int
	// delivered is nil while the group takes messages. It is closed when the group is empty and
	// has left the list, after which earlier no longer changes.
	delivered      chan struct{}
	earlier, later *FlushGroup
}

func (g *FlushGroup) endIfEmpty() {
	if g.pending > 0 || g.delivered == nil {
		return
	}
	if g.later.earlier = g.earlier; g.earlier != nil {
		g.earlier.later = g.later
	}
	g.later = nil
	close(g.delivered)
}

// Await waits until the messages of a group from [Account.Flush], and of all earlier ones, have
// been removed. It needs no lock.
func (g *FlushGroup) Await(ctx context.Context) error {
	for ; g != nil; g = g.earlier {
		if err := syncx.Await(ctx, g.delivered); err != nil {
			return err
		}
	}
	return nil
}

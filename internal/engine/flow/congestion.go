package flow

import (
	"cmp"
	"time"
)

type congestionState uint8

const (
	// probing has just shortened the gap. It does so after each round in which the
	// gap held a request back.
	probing congestionState = iota
	// draining follows a cut, until responses keep up with the gap. The round trip
	// that is left then is the new baseRTT.
	draining
	// holding keeps the gap: it holds nothing back, or a probe has failed lately.
	holding
)

// congestion is the least gap between requests at which none queues at the broker.
//
// Paced requests cannot keep a queue standing: it either drains or grows. So a
// rise of the round trip since the last cut is what counts, and it makes no
// difference whose requests fill the queue. The gap is then set above the time
// that the broker took for each of ours. A link that has merely got slower causes
// a needless cut, which probing takes back.
type congestion struct {
	state   congestionState
	gap     time.Duration
	baseRTT time.Duration // the least since the last cut
	suspect int           // rounds in which a second queue confirms the one just seen
	limited bool          // the gap has held a request back in this round

	// limit is the gap that the last failed probe ended in, or zero once a later one
	// has got well below it. Above it, as after a broker's pause, probes halve the gap.
	limit    time.Duration
	step     float64 // the share by which the latest probe below it raised the rate
	holdoff  int     // rounds from that failed probe to the next
	unproven int     // rounds in which a queue is still put down to the latest probe
	wait     int     // rounds left of those
}

// endRound makes every transition.
func (c *congestion) endRound(r *round, minRTT, jitter time.Duration) {
	if r.isLone() {
		c.baseRTT = r.lone.least
	}
	spacing, gap := r.spacing(), min(c.gap, r.least())
	tolerated := max(scale(spacing, maxQueued), scale(c.baseRTT, loadedRTT-1))
	queued := c.state != draining && r.queueing(c.baseRTT+jitter) > tolerated
	// Where a whole request waits already, the time between responses may be the broker's limit.
	floor := time.Duration(0)
	if r.mean()-minRTT > spacing {
		floor = scale(spacing, 1/gapStep)
	}
	// A queue that the last probe began shows only at the end of this round.
	mayProbe := c.limited && c.suspect == 0 && gap > floor && r.last <= c.baseRTT+2*jitter+tolerated
	switch {
	case c.state == draining && spacing > c.gap:
		c.gap = scale(spacing, gapStep)
	case c.state == draining:
		c.state, c.baseRTT = holding, r.least()
	case queued && c.suspect == 0: // It may be no more than a pause of the broker.
		c.suspect = probeRounds + 1
	case queued:
		c.gap = scale(max(spacing, gap), gapStep)
		if c.state == probing {
			c.holdoff = min(max(4*c.holdoff, minHoldoffRounds), maxHoldoffRounds)
			c.limit, c.wait, c.step = c.gap, c.holdoff, 0
		}
		c.state, c.suspect = draining, 0
	case mayProbe && c.gap > c.limit:
		c.state, c.gap, c.unproven = probing, max(gap/2, c.limit, floor), probeRounds
	case mayProbe && c.wait == 0:
		c.step, c.unproven = min(c.step+probeStep, 1), probeRounds
		if c.state, c.gap = probing, max(scale(gap, 1/(1+c.step)), floor); c.gap < c.limit/2 {
			c.limit, c.holdoff, c.step = 0, 0, 0
		}
	case c.state == probing && c.unproven+c.suspect > 0:
		c.unproven = max(c.unproven-1, 0)
	default:
		c.state, c.wait = holding, max(c.wait-1, 0)
	}
	c.limited, c.suspect = false, max(c.suspect-1, 0)
}

// noteRTT takes every round trip. The first starts at two requests in each.
func (c *congestion) noteRTT(rtt time.Duration) {
	if c.baseRTT == 0 {
		c.gap = rtt / 2
	}
	c.baseRTT = min(cmp.Or(c.baseRTT, rtt), rtt)
}

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

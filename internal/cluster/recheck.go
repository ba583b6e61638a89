package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/syncx/retry"
)

// recheck asks again about partitions that have lost their leader, Metadata.Retry.Max times at most,
// as sarama's client does. Partitioners leave those out, so no record has anyone ask before the
// next periodic refresh.
type recheck struct {
	due   <-chan time.Time // nil unless one is planned
	left  int
	gaps  retry.Exponential
	asked map[string]bool // the topics that others have refreshed since it was planned
}

func (c *recheck) plan() {
	if c.due = nil; c.left > 0 {
		c.due, c.left, c.asked = time.After(c.gaps.Next()), c.left-1, map[string]bool{}
	}
}

// onFetched takes each response. A change of leaders renews the retries.
func (c *recheck) onFetched(found fetched, retries int) {
	lost := false
	for name, t := range found.topics {
		if !t.Lists.LackLeaders() {
			continue
		}
		lost = true
		if c.due != nil {
			c.asked[name] = true
		}
	}
	if !lost || !found.changed {
		return
	}
	c.left, c.gaps = retries, retry.NewExponential(minSwitchGap, maxSwitchGap)
	if c.due == nil {
		c.plan()
	}
}

// recheckLeaders makes the request that is due.
func (r *Refresher) recheckLeaders(ctx context.Context) {
	c := &r.recheck
	names := slices.DeleteFunc(r.Topics.Names(), func(name string) bool { return !r.Topics.Get(name).Lists.LackLeaders() })
	if len(names) == 0 {
		*c = recheck{}
		return
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return c.asked[name] }); len(names) > 0 {
		if _, err := r.fetch(ctx, query{names: names}); err != nil {
			r.Log.Debugf("asking for missing leaders failed: %v", err)
		}
	}
	c.plan()
}

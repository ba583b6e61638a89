package main

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// growingTopic takes 1,000 records a second. For its first second each takes 300
// bytes and two cores are busy; then each takes 50 bytes, and a tenth of a core is.
type growingTopic struct {
	topic
	start time.Time
}

func (g growingTopic) ages() (first, later time.Duration) {
	age := time.Since(g.start)
	return min(age, time.Second), max(age-time.Second, 0)
}

func (g growingTopic) size(context.Context) (logSize, error) {
	first, later := g.ages()
	return logSize{records: (first + later).Milliseconds(), bytes: 300*first.Milliseconds() + 50*later.Milliseconds()}, nil
}

func (g growingTopic) cpuTime() (time.Duration, error) {
	first, later := g.ages()
	return 2*first + later/10, nil
}

func TestCostLeavesOutTheWarmUp(t *testing.T) {
	broken := errors.New("no such process")
	for name, c := range map[string]struct {
		lasts           time.Duration
		cpuErr, wantErr error
		want            job.Cost
	}{
		"a whole run":           {lasts: 5 * time.Second, want: job.Cost{StoredBytes: 50, BrokerCPU: 100_000}},
		"a run that ends early": {lasts: 3 * time.Second, want: job.Cost{StoredBytes: 50, BrokerCPU: 100_000}},
		"the user's own broker": {lasts: 5 * time.Second, cpuErr: errors.ErrUnsupported, want: job.Cost{StoredBytes: 50}},
		"a broker that is gone": {lasts: 5 * time.Second, cpuErr: broken, wantErr: broken, want: job.Cost{StoredBytes: 50}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				topic := growingTopic{start: time.Now()}
				meter := newCostMeter(topic, func() (time.Duration, error) {
					if c.cpuErr != nil {
						return 0, c.cpuErr
					}
					return topic.cpuTime()
				})
				meter.start(t.Context(), job.Load{Rate: 1000, WarmUp: 2 * time.Second, Phases: []time.Duration{2 * time.Second}})
				time.Sleep(c.lasts)
				require.ErrorIs(t, meter.stop(), c.wantErr)
				assert.Equal(t, c.lasts, time.Since(topic.start))
				end, _ := topic.size(t.Context())
				assert.Equal(t, c.want, meter.cost(end, 1000))
			})
		})
	}
}

func TestLinkUse(t *testing.T) {
	share, sent := linkUse(job.Load{Size: 1000, Queued: 100}, job.Outcome{RecordRate: 45, WrittenBefore: 500_000}, 50_000, 620_000)
	assert.Equal(t, []float64{0.9, 1.2}, []float64{share, sent})
}

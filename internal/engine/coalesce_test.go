package engine_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
)

const (
	us              = time.Microsecond
	leastNoticeable = 100 * us
)

func newNearRig(every time.Duration, partitions int32) *rig {
	r := newRig(20*us, 20*us, every, func(o *engine.Options) { o.Conns, o.Scale = rigConns, true })
	r.usePartitions(partitions)
	return r
}

func TestADenseStreamToANearBrokerGathersOnOneConnection(t *testing.T) {
	for partitions, gap := range map[int32]time.Duration{12: ms, 1000: 10 * ms} {
		r := newNearRig(2*us, partitions)
		r.run(100 * ms)
		m := r.run(time.Second)
		assert.InEpsilon(t, gap, m.gaps().percentile(10), 0.15)
		assert.Equal(t, 1, slices.Max(m.widths))
	}
}

func TestASparseStreamToANearBrokerNeverRests(t *testing.T) {
	r := newNearRig(50*us, 1000)
	r.run(10 * ms)
	assert.Zero(t, r.run(time.Second).waits.percentile(100))
}

func TestSendersWhoWaitForTheirResultsAreSeldomHeldBack(t *testing.T) {
	for partitions, senders := range map[int32]int{1000: 64, 4: 200} {
		r := newNearRig(us/10, partitions)
		r.buffer = senders
		r.run(10 * ms)
		assert.Less(t, r.run(200*ms).waits.percentile(90), leastNoticeable, "%d senders", senders)
	}
}

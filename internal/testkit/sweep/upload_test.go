package sweep

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// upload is the shell's part: it writes a request without its last byte.
func (c *conn) upload(r *engine.Request[record], bytes int) {
	c.held, c.busy = r, false
	c.socket.write(&request{bytes: bytes})
	c.outcome.mostUploads = max(c.outcome.mostUploads, c.heldUploads())
	c.pump()
}

func (c *conn) askForRelease() {
	r := c.held
	released, askAt := c.engine.Release(r, c.Now())
	if !released {
		c.askAgainAt(askAt)
		return
	}
	c.held = nil
	c.send(r, &request{uploaded: r.Batches[0].Stored, batches: 1})
}

func (c *conn) takeBack() {
	switch {
	case c.busy:
		c.After(encodeTime, c.takeBack)
	case c.held != nil:
		c.engine.OnLost(c.held, os.ErrClosed, false, c.Now())
		c.socket.closed, c.socket, c.held = true, nil, nil
		c.engine.OnDisconnected(c.state, true, c.Now())
		c.pump()
	}
}

func (o *ours) heldUploads() (count int) {
	for _, c := range o.conns {
		if c != nil && c.held != nil {
			count++
		}
	}
	return count
}

func withUploads(m *mix) { m.earlyUploads = true }

// coldBulk is measured over the 10 s after a 2 s warm-up, with the cost of new connections. It may upload.
func coldBulk(partitions int) func(*mix) {
	return func(m *mix) {
		bulk(m)
		m.partitions, m.warmUp, m.coldStarts, m.earlyUploads = partitions, 2*time.Second, true, true
	}
}

func TestABacklogReachesFullSpeedInSeconds(t *testing.T) {
	// One partition is bound by a batch for each round trip, which is worth 8.9 windows.
	for partitions, want := range map[int]float64{1: 6.5, 2: 8, 3: 8, 4: 8, 8: 8, 12: 9, 100: 10} {
		t.Run(fmt.Sprint(partitions), func(t *testing.T) {
			o := start(benchmarkMix(coldBulk(partitions)))
			worth := o.connectionsWorth(o.run())
			t.Logf("%.1f windows, %v, %+v", worth, &o.outcome, o.engine.Counters())
			assert.Greater(t, worth, want)
			assert.LessOrEqual(t, o.outcome.connections, maxConns+partitions)
			assert.Zero(t, o.engine.Counters().UploadsTakenBack+o.engine.Counters().Retries)
			assert.Equal(t, partitions <= 8, o.outcome.mostUploads > 0)
		})
	}
}

func TestWithoutUploadsABacklogGetsOneConnectionForEachPartition(t *testing.T) {
	for _, partitions := range []int{1, 2, 3, 4, 8, 12} {
		m := benchmarkMix(coldBulk(partitions), func(m *mix) { m.earlyUploads, m.warmUp, m.length = false, 10*time.Second, 2*time.Minute })
		o := runOurs(m)
		assert.Equal(t, partitions, o.connections, &m)
		assert.InEpsilon(t, partitions, m.connectionsWorth(o), 0.1, &m)
	}
}

func TestUploadsStayWithinAFixedNumberOfConnections(t *testing.T) {
	for conns, want := range map[int]float64{1: 1, 2: 1, 6: 4.4} {
		o := start(benchmarkMix(bulk, withUploads, func(m *mix) {
			m.partitions, m.adjustOptions = 1, func(o *engine.Options) { o.Conns, o.Scale = conns, false }
		}))
		assert.InEpsilon(t, want, o.connectionsWorth(o.run()), 0.1, "%d connections", conns)
		assert.LessOrEqual(t, o.outcome.connections, conns)
	}
}

func TestUploadsOfLargeBatchesAreBoundedInBytes(t *testing.T) {
	o := runOurs(benchmarkMix(bulk, withUploads, func(m *mix) {
		m.partitions, m.burst, m.tcpWindow, m.length = 1, 2000, 500_000, 30*time.Second
		m.adjustOptions = func(o *engine.Options) { o.MaxBatchBytes = 8 << 20 }
	}))
	assert.Equal(t, 1+4, o.connections)
}

func TestNothingIsUploadedWhereTheWindowIsNotTheLimit(t *testing.T) {
	for name, adjust := range map[string]func(*mix){
		"a light load":        func(m *mix) { m.arrivals, m.rate, m.recordBytes = steady, 1000, 1000 },
		"a link with room":    func(m *mix) { m.tcpWindow, m.length = 0, 2*time.Second },
		"a very narrow link":  func(m *mix) { m.bandwidth, m.burst = 150e3, 100 },
		"a short round trip":  func(m *mix) { m.rtt, m.length = ms, time.Second },
		"small batches":       func(m *mix) { m.adjustOptions = func(o *engine.Options) { o.MaxBatchBytes = 150_000 } },
		"a cap on the rate":   func(m *mix) { m.tcpWindow, m.adjustOptions = 0, func(o *engine.Options) { o.MaxRequestRate = 2 } },
		"a quota that is met": func(m *mix) { m.bytesPerSecond, m.burst = 100e3, 100 },
	} {
		o := runOurs(benchmarkMix(coldBulk(1), adjust))
		assert.Equal(t, 1, o.connections, name)
		assert.Zero(t, o.failed, name)
	}
}

func TestABrokerThatIsSlowByItselfGetsOneTrial(t *testing.T) {
	o := runOurs(benchmarkMix(coldBulk(1), func(m *mix) { m.tcpWindow, m.replication, m.length = 0, 500*ms, 5*time.Minute }))
	assert.Equal(t, 1+3, o.connections, "a release shows that the time is the broker's")
}

func TestUploadsOnANarrowLinkAreGivenUpAndCostLittle(t *testing.T) {
	for _, bandwidth := range []float64{300e3, 1e6, 1.5e6} {
		m := benchmarkMix(coldBulk(1), withoutRetries(requestTimeout), func(m *mix) { m.bandwidth, m.length = bandwidth, 10*time.Minute })
		o := runOurs(m)
		assert.Zero(t, o.failed, &m)
		assert.Greater(t, m.perSecond(o.bytes), 0.9*bandwidth, &m)
		assert.LessOrEqual(t, o.mostUploads, 3, &m)
		assert.LessOrEqual(t, o.connections, 1+6*3, "six trials: %v", &m)
	}
}

func TestUploadsFailNoRecordWhenTheLinkNarrows(t *testing.T) {
	o := start(benchmarkMix(coldBulk(1), withoutRetries(requestTimeout), func(m *mix) { m.bandwidth, m.length = 100e6, time.Minute }))
	o.After(10*time.Second, func() { o.bandwidth = 200e3 })
	assert.Zero(t, o.run().failed)
	assert.Positive(t, o.engine.Counters().UploadsTakenBack)
}

func TestUploadsEndWhenTheWindowOpens(t *testing.T) {
	o := start(benchmarkMix(coldBulk(1), func(m *mix) { m.warmUp, m.length = 70*time.Second, 2*time.Second }))
	o.After(10*time.Second, func() { o.tcpWindow = 4 << 20 })
	assert.Greater(t, o.perSecond(o.run().bytes), 50e6)
	assert.Equal(t, 1, o.openConns())
}

func TestUploadsMakeWayForABacklogOnManyPartitions(t *testing.T) {
	o := start(benchmarkMix(coldBulk(1000), func(m *mix) { m.warmUp = 30 * time.Second }))
	o.mix.partitions = 1
	o.After(10*time.Second, func() { o.mix.partitions = 1000 })
	assert.Greater(t, o.connectionsWorth(o.run()), 12.0)
	assert.Positive(t, o.outcome.mostUploads)
}

func TestSparesCloseWhenTheLoadTurnsLight(t *testing.T) {
	o := start(benchmarkMix(withUploads, func(m *mix) {
		m.partitions, m.rate, m.recordBytes, m.tcpWindow, m.length = 1, 100, 100_000, 112_000, 2*time.Minute
	}))
	o.After(10*time.Second, func() { o.rate, o.recordBytes = 100, 100 })
	assert.Greater(t, o.run().mostUploads, 3)
	assert.Equal(t, 1, o.openConns())
}

func TestUnderOverloadUploadsTakeOnlyWhatHasTimeLeft(t *testing.T) {
	m := benchmarkMix(coldBulk(1), func(m *mix) {
		m.arrivals, m.rate, m.warmUp, m.length = steady, 200, 10*time.Second, 30*time.Second
		m.adjustOptions = func(o *engine.Options) { o.DeliveryTimeout = 5 * time.Second }
	})
	o := start(m)
	o.run()
	assert.Greater(t, m.perSecond(o.outcome.latencies.total*m.recordBytes), 12e6)
	assert.Less(t, m.perSecond(o.outcome.unknown), 0.01*m.rate)
	assert.Less(t, o.engine.Counters().UploadsTakenBack, int64(maxConns))
}

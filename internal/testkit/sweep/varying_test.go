package sweep

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// These links and brokers stretch the round trip whatever is sent. The bounds are multiples of franz-go's.
func TestDelayThatIsNotOursCostsNoGain(t *testing.T) {
	store := objectStore{flushEvery: 250 * ms, upload: 200 * ms}
	for name, c := range map[string]struct {
		adjust   func(*mix)
		p50, p99 float64
	}{
		"mobile":                                {func(m *mix) { m.rtt, m.variation = 30*ms, mobile }, 1.03, 1},
		"Wi-Fi":                                 {func(m *mix) { m.rtt, m.variation, m.partitions = 15*ms, wifi, 3 }, 1.03, 1},
		"route changes":                         {func(m *mix) { m.rtt, m.detour, m.routeTime = 30*ms, 50*ms, 2*time.Second }, 1.03, 0.92},
		"loss":                                  {func(m *mix) { m.loss = 0.005 }, 1.03, 1},
		"a flush that serves requests together": {func(m *mix) { m.rtt, m.objectStore, m.together = ms, store, true }, 0.9, 0.9},
		"a flush that serves one at a time":     {func(m *mix) { m.rtt, m.objectStore = ms, store }, 0.3, 0.6},
	} {
		t.Run(name, func(t *testing.T) {
			m := benchmarkMix(func(m *mix) { m.rate, m.warmUp, m.length = 2000, 5*time.Second, 30*time.Second }, c.adjust)
			o, franz := runOurs(m), newWorld(m, newFranz).run()
			assert.LessOrEqual(t, o.latencies.quantile(0.5), scaled(franz.latencies.quantile(0.5), c.p50))
			assert.LessOrEqual(t, o.p99(), scaled(franz.p99(), c.p99))
		})
	}
}

// The round trip is at times many times its least, and the window has to be as many times larger.
func TestAHeavyLoadKeepsThePaceOfALightOne(t *testing.T) {
	for name, adjust := range map[string]func(*mix){
		"a rare flush with a quick upload": func(m *mix) { m.rtt, m.flushEvery, m.upload, m.together = 5*ms, 500*ms, 50*ms, true },
		"a far longer route":               func(m *mix) { m.rtt, m.detour, m.routeTime = 20*ms, 300*ms, 3*time.Second },
	} {
		at := func(rate float64) *outcome {
			return runOurs(benchmarkMix(adjust, func(m *mix) {
				m.rate, m.partitions, m.recordBytes, m.warmUp, m.length = rate, 1, 1000, 5*time.Second, 20*time.Second
			}))
		}
		light := at(1000)
		for _, rate := range []float64{8000, 16_000} {
			assert.Less(t, at(rate).p99(), scaled(light.p99(), 1.1), "%s, %v records a second", name, rate)
		}
	}
}

func TestABurstAfterAChangeOfRouteFailsNothing(t *testing.T) {
	for burstAt := 2 * time.Second; burstAt < 16*time.Second; burstAt += 1100 * ms {
		o := start(benchmarkMix(deliveryTimeout(3*time.Second), func(m *mix) {
			m.rate, m.partitions, m.rtt, m.warmUp, m.length = 2, 100, 5*ms, burstAt, 5*time.Second
		}))
		o.After(time.Second, func() { o.rtt = 300 * ms })
		o.After(burstAt, func() {
			burst := &sender{world: o.world, producer: o}
			for range 2000 {
				burst.send()
			}
		})
		assert.Zero(t, o.run().failed, burstAt)
		assert.Less(t, o.outcome.latencies.quantile(0.5), 2*o.rtt+10*ms, burstAt)
	}
}

// However little the timeout leaves to spare, and whatever makes the round trip long.
func TestATimeoutThatEveryRecordWouldMeetFailsNone(t *testing.T) {
	store := objectStore{flushEvery: 250 * ms, upload: 200 * ms}
	for name, adjust := range map[string]func(*mix){
		"a flush that serves requests together": func(m *mix) { m.rtt, m.objectStore, m.together = ms, store, true },
		"a flush that serves one at a time":     func(m *mix) { m.rtt, m.objectStore = ms, store },
		"a far longer route":                    func(m *mix) { m.rtt, m.detour, m.routeTime = 50*ms, 250*ms, 3*time.Second },
		"a narrow mobile link":                  func(m *mix) { m.rtt, m.variation, m.bandwidth = 30*ms, mobile, 1.3e6 },
	} {
		for _, partitions := range []int{1, 12} {
			m := benchmarkMix(adjust, func(m *mix) { m.partitions, m.warmUp, m.length = partitions, 0, 20*time.Second })
			deliveryTimeout(scaled(runOurs(m).latencies.quantile(1-1e-9), 1.05))(&m)
			assert.Zero(t, runOurs(m).failed, "%s, %d partitions", name, partitions)
		}
	}
}

func TestFailuresEndWithTheStallThatCausedThem(t *testing.T) {
	const roundTrip = 500 * ms
	store := objectStore{flushEvery: 250 * ms, upload: 100 * ms}
	for name, adjust := range map[string]func(*mix){
		"a flush that serves requests together": func(m *mix) { m.rtt, m.objectStore, m.together = ms, store, true },
		"a flush that serves one at a time":     func(m *mix) { m.rtt, m.objectStore = ms, store },
		"a long route":                          func(m *mix) { m.rtt = roundTrip },
	} {
		for _, partitions := range []int{1, 12} {
			for timeout := 2 * roundTrip; timeout <= 10*roundTrip; timeout += roundTrip {
				o := start(benchmarkMix(adjust, deliveryTimeout(timeout), func(m *mix) { m.rate, m.partitions, m.length = 500, partitions, time.Minute }))
				usual, failed := o.rtt, 0
				o.After(5*time.Second, func() { o.rtt += 3 * timeout })
				o.After(6*time.Second, func() { o.rtt = usual })
				o.After(6*time.Second+5*timeout, func() { failed = o.outcome.failed })
				o.run()
				assert.Positive(t, failed, "%s, %d partitions, %v", name, partitions, timeout)
				assert.Equal(t, failed, o.outcome.failed, "%s, %d partitions, %v", name, partitions, timeout)
			}
		}
	}
}

func TestABacklogThatTheLinkClearsInTimeFailsNothing(t *testing.T) {
	for _, partitions := range []int{1, 12, 100} {
		m := benchmarkMix(queued(5000), deliveryTimeout(5*time.Second), func(m *mix) { m.partitions, m.bandwidth = partitions, 1e6 })
		assert.Zero(t, runOurs(m).failed, &m)
	}
}

// A batch expires with its first record, which may cost the others a tenth of the timeout.
func TestNoForecastFailsABacklogThatIsInTime(t *testing.T) {
	const timeout = 5 * time.Second
	for _, bandwidth := range []float64{200e3, 1e6} {
		for _, partitions := range []int{1, 3, 12, 100} {
			for seconds := 4.4; seconds < 5.5; seconds += 0.1 {
				m := benchmarkMix(queued(int(seconds*bandwidth/1000)), func(m *mix) { m.partitions, m.bandwidth = partitions, bandwidth })
				if runOurs(m).latencies.quantile(1-1e-9) < timeout*9/10 {
					deliveryTimeout(timeout)(&m)
					assert.Zero(t, runOurs(m).failed, &m)
				}
			}
		}
	}
}

package engine_test

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// rig feeds one partition at a steady rate, over a link that keeps order, to a broker that serves one request at a
// time. A message is the time of its acceptance.
type rig struct {
	timeline
	rtt, jitter time.Duration // jitter is the most that is added to each direction
	service     time.Duration
	every       time.Duration // between two records
	recordSize  int

	engine    *engine.Engine[time.Duration]
	effects   engine.Effects[time.Duration]
	partition *engine.Partition[time.Duration]
	lane      *engine.Lane[time.Duration]
	dice      dice
	askAt     time.Time

	lastArrival, brokerFree, lastAnswer time.Duration
	measured                            measurement
}

// measurement covers one call of run.
type measurement struct {
	sends     []time.Duration // when each request left
	waits     durations       // of each record, for its request
	queueing  durations       // of each request, at the broker
	latencies durations       // of each record, for its result
	windows   []int           // at each send
}

type durations []time.Duration

func (d durations) percentile(p int) time.Duration {
	return slices.Sorted(slices.Values(d))[(len(d)-1)*p/100]
}

func (m *measurement) gaps() (gaps durations) {
	for i := 1; i < len(m.sends); i++ {
		gaps = append(gaps, m.sends[i]-m.sends[i-1])
	}
	return gaps
}

const (
	rigWindow    = 32
	rigBatchSize = 1 << 20
	rigMaxRTT    = time.Second
)

func newRig(rtt, service, every time.Duration) *rig {
	r := &rig{rtt: rtt, service: service, every: every, recordSize: 1, dice: dice{rand.New(rand.NewPCG(1, 1))}}
	r.engine = engine.New[time.Duration](engine.Options{
		Lanes: 1, MaxInFlight: rigWindow, MaxRTT: rigMaxRTT, MaxBatchBytes: rigBatchSize, MaxRequestBytes: rigBatchSize,
	})
	r.engine.Identify(engine.Identity{ProducerID: 1}, r.now())
	r.partition = r.engine.Partition("a", 0)
	r.engine.MarkAllStale()
	r.engine.Refreshed(r.engine.BeginRefresh(), []engine.TopicReport{{Leaders: map[int32]engine.Leader{0: {}}}}, r.now())
	r.after(0, r.feed)
	return r
}

// run lets time pass, and returns what was measured in it.
func (r *rig) run(d time.Duration) *measurement {
	r.measured = measurement{}
	for end := r.elapsed + d; r.elapsed < end; {
		r.step()
	}
	measured := r.measured
	return &measured
}

func (r *rig) feed() {
	record := engine.Record[time.Duration]{Message: r.elapsed, Size: r.recordSize, Timestamp: r.now().UnixMilli()}
	r.engine.Append(r.partition, record, r.now(), r.now())
	r.collect()
	r.after(r.every, r.feed)
}

func (r *rig) collect() {
	r.engine.Collect(&r.effects)
	for _, result := range r.effects.Results {
		for _, record := range result.Records {
			r.measured.latencies = append(r.measured.latencies, r.elapsed-record.Message)
		}
	}
	if len(r.effects.Wake) > 0 {
		r.lane = r.effects.Wake[0]
		r.pump()
	}
}

func (r *rig) pump() {
	flight, askAt := r.engine.Next(r.lane, r.now())
	for ; flight != nil; flight, askAt = r.engine.Next(r.lane, r.now()) {
		r.send(flight)
	}
	if !askAt.IsZero() && !askAt.Equal(r.askAt) {
		r.askAt = askAt
		r.at(askAt, r.pump)
	}
}

func (r *rig) send(flight *engine.Flight[time.Duration]) {
	m := &r.measured
	m.sends, m.windows = append(m.sends, r.elapsed), append(m.windows, r.lane.Stats().Window)
	for _, record := range flight.Attempts[0].Records {
		m.waits = append(m.waits, r.elapsed-record.Message)
	}
	r.engine.Encoded(flight, r.now())

	r.lastArrival = max(r.lastArrival, r.elapsed+r.oneWay())
	m.queueing = append(m.queueing, max(r.brokerFree-r.lastArrival, 0))
	r.brokerFree = max(r.brokerFree, r.lastArrival) + r.service
	r.lastAnswer = max(r.lastAnswer, r.brokerFree+r.oneWay())
	r.after(r.lastAnswer-r.elapsed, func() {
		r.engine.Answered(flight, []engine.Answer{{Offset: -1, AppendTime: -1}}, 0, r.now())
		r.collect()
	})
}

func (r *rig) oneWay() time.Duration { return r.rtt/2 + r.dice.upTo(r.jitter) }

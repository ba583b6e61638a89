package engine_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// rig feeds partitions in turn at a steady rate, over links that keep order, to a broker that serves each connection's
// requests one at a time. A message is the time of its acceptance.
type rig struct {
	timeline
	rtt, jitter time.Duration // jitter is the most that is added to each direction
	service     time.Duration
	perMiB      time.Duration // added to the service time, as by a small TCP window
	perBatch    time.Duration // likewise
	shared      bool          // all connections queue for one bottleneck
	throttle    time.Duration
	connections int           // the most that the broker accepts, if set
	every       time.Duration // between two records
	recordSize  int
	buffer      int // bytes
	buffered    int

	engine     *engine.Engine[time.Duration]
	effects    engine.Effects[time.Duration]
	partitions []*engine.Partition[time.Duration]
	fed        int
	conn       *engine.Conn[time.Duration] // the first
	wires      [rigConns]wire
	tickAt     time.Time
	dice       dice
	measured   measurement
}

// wire is one connection.
type wire struct {
	open                                bool
	askAt                               time.Time
	lastArrival, brokerFree, lastAnswer time.Duration
}

// measurement covers one call of run.
type measurement struct {
	sends           []time.Duration // when each request left
	waits           durations       // of each record, for its request
	queueing        durations       // of each request, at the broker
	latencies       durations       // of each record, for its result
	windows, widths []int           // at each send
	bytes           int             // acknowledged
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
	rigConns     = 16
	rigBatchSize = 1 << 20
	rigBuffer    = 256 << 20
	rigMaxRTT    = time.Second
)

func newRig(rtt, service, every time.Duration, adjust ...func(*engine.Options)) *rig {
	r := &rig{rtt: rtt, service: service, every: every, recordSize: 1, buffer: rigBuffer, dice: dice{rand.New(rand.NewPCG(1, 1))}}
	options := engine.Options{
		Conns: 1, MaxInFlight: rigWindow, MaxRTT: rigMaxRTT, MaxBatchBytes: rigBatchSize, MaxRequestBytes: rigBatchSize,
	}
	for _, f := range adjust {
		f(&options)
	}
	r.engine = engine.New[time.Duration](options)
	if options.Sequencing != engine.SequenceNever {
		r.engine.SetProducerID(engine.ProducerID{ID: 1}, r.now())
	}
	r.usePartitions(1)
	r.after(0, r.feed)
	return r
}

func (r *rig) usePartitions(count int32) {
	leaders := map[int32]engine.Leader{}
	r.partitions = nil
	for i := range count {
		leaders[i], r.partitions = engine.Leader{}, append(r.partitions, r.engine.Partition("a", i))
	}
	r.engine.MarkAllStale()
	r.engine.Refreshed(r.engine.BeginRefresh(), []engine.TopicMetadata{{Leaders: leaders}}, r.now())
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
	r.after(r.every, r.feed)
	if r.buffered >= r.buffer {
		return
	}
	r.buffered += r.recordSize
	r.fed++
	record := engine.Record[time.Duration]{Message: r.elapsed, Size: r.recordSize, Timestamp: r.now().UnixMilli()}
	r.engine.Append(r.partitions[r.fed%len(r.partitions)], &record, r.now(), r.now())
	r.collect()
}

func (r *rig) collect() {
	fx := &r.effects
	r.engine.Collect(fx)
	for _, result := range fx.Results {
		for _, record := range result.Records {
			r.buffered -= record.Size
			r.measured.bytes += record.Size
			r.measured.latencies = append(r.measured.latencies, r.elapsed-record.Message)
		}
	}
	for _, conn := range fx.Close {
		r.wires[conn.Index].open = false
	}
	if due := fx.TickAt; !due.IsZero() {
		r.tickAt = due
		r.at(due, func() {
			if r.tickAt.Equal(due) {
				r.engine.Tick(r.now())
				r.collect()
			}
		})
	}
	for _, conn := range slices.Clone(fx.Wake) {
		r.conn = cmp.Or(r.conn, conn)
		r.pump(conn)
	}
}

func (r *rig) pump(conn *engine.Conn[time.Duration]) {
	w := &r.wires[conn.Index]
	switch {
	case !w.open && !conn.Wanted():
		return
	case r.connections > 0 && conn.Index >= r.connections:
		r.engine.OnUnreachable(conn, errDialFailed, r.now())
		r.collect()
		return
	}
	w.open = true
	request, askAt := r.engine.Next(conn, r.now())
	for ; request != nil; request, askAt = r.engine.Next(conn, r.now()) {
		r.send(conn, request)
	}
	if !askAt.IsZero() && !askAt.Equal(w.askAt) {
		w.askAt = askAt
		r.at(askAt, func() { r.pump(conn) })
	}
	r.collect()
}

func (r *rig) send(conn *engine.Conn[time.Duration], request *engine.Request[time.Duration]) {
	m, w, bytes := &r.measured, &r.wires[conn.Index], 0
	m.sends, m.windows = append(m.sends, r.elapsed), append(m.windows, conn.Stats().Window)
	m.widths = append(m.widths, conn.Conns())
	var answers []engine.PartitionResponse
	for _, attempt := range request.Batches {
		answers = append(answers, engine.PartitionResponse{Offset: -1, AppendTime: -1})
		for _, record := range attempt.Records {
			m.waits, bytes = append(m.waits, r.elapsed-record.Message), bytes+record.Size
		}
	}
	r.engine.OnEncoded(request, r.now())

	free := &w.brokerFree
	if r.shared {
		free = &r.wires[0].brokerFree
	}
	w.lastArrival = max(w.lastArrival, r.elapsed+r.oneWay())
	m.queueing = append(m.queueing, max(*free-w.lastArrival, 0))
	*free = max(*free, w.lastArrival) + r.service + r.perMiB*time.Duration(bytes)>>20 + r.perBatch*time.Duration(len(answers))
	w.lastAnswer = max(w.lastAnswer, *free+r.oneWay())
	r.after(w.lastAnswer-r.elapsed, func() {
		r.engine.OnResponse(request, answers, r.throttle, r.now())
		r.collect()
	})
}

func (r *rig) oneWay() time.Duration { return r.rtt/2 + r.dice.upTo(r.jitter) }

func (r *rig) openConnections() (count int) {
	for _, w := range r.wires {
		if w.open {
			count++
		}
	}
	return count
}

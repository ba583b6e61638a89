package sweep

import (
	"os"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// The defaults of saramapipe and sarama.
const (
	maxBatchBytes  = 1 << 20
	maxInFlight    = 32
	maxConns       = 16
	requestTimeout = 30 * time.Second
)

// ours is the real engine, in a shell like the producer's.
type ours struct {
	*world
	engine     *engine.Engine[record]
	options    engine.Options
	effects    engine.Effects[record]
	partitions []*engine.Partition[record]
	uplink     uplink
	conns      [maxConns]*conn
	tickAt     mono.Time
}

type conn struct {
	*ours
	state     *engine.Conn[record]
	socket    *socket
	busy      bool // dialling or encoding
	askAt     mono.Time
	inFlight  []sentRequest
	watched   bool
	held      *engine.Request[record] // an upload
	uploading bool                    // from the choice of the latest request, if it was an upload
}

type sentRequest struct {
	*engine.Request[record]
	deadline time.Duration
}

func newOurs(w *world) producer {
	o := &ours{world: w, options: engine.Options{
		Prefer: w.prefer, OpenRequests: w.openRequests, Compressed: w.compressed < 1,
		Conns: maxConns, Scale: true, EarlyUploads: w.earlyUploads, MaxInFlight: maxInFlight, RequestTimeout: requestTimeout,
		MaxBatchBytes: maxBatchBytes, MaxRequestBytes: maxBatchBytes,
		Retries: 3, Backoff: func(int) time.Duration { return 100 * ms }, LookupBackoff: func(int) time.Duration { return 250 * ms },
	}}
	if w.adjustOptions != nil {
		w.adjustOptions(&o.options)
	}
	o.engine = engine.New[record](o.options)
	if o.options.Sequencing != engine.SequenceNever {
		o.engine.SetProducerID(engine.ProducerID{ID: 1}, o.Now())
	}
	for i := range int32(w.partitions) {
		o.partitions = append(o.partitions, o.engine.Partition("a", i))
	}
	o.engine.MarkAllStale()
	o.refresh()
	return o
}

func (o *ours) refresh() {
	leaders := make(map[int32]engine.Leader, len(o.partitions))
	for i := range int32(len(o.partitions)) {
		leaders[i] = engine.Leader{}
	}
	if r := o.engine.BeginRefresh(o.Now()); len(r.Topics) > 0 {
		o.engine.Refreshed(r, []engine.TopicMetadata{{Leaders: leaders}}, o.Now())
	}
	o.collect()
}

func (o *ours) send(partition int, r record) {
	now := o.Now()
	o.engine.Append(o.partitions[partition], &engine.Record[record]{Message: r, Size: o.recordBytes}, now)
	o.collect()
}

func (o *ours) collect() {
	if !o.engine.HasEffects() {
		return
	}
	fx := &o.effects
	o.engine.Collect(fx)
	for _, result := range fx.Results {
		for _, r := range result.Records {
			if result.Err == nil {
				o.succeed(r.Message)
			} else {
				o.fail(r.Message, result.MaybeWritten)
			}
		}
		o.engine.Recycle(result.Records)
	}
	for _, state := range fx.Wake {
		if o.conns[state.Index] == nil {
			o.conns[state.Index] = &conn{ours: o, state: state}
		}
		if c := o.conns[state.Index]; !c.busy {
			o.After(0, c.pump)
		}
	}
	for _, state := range fx.Close {
		if c := o.conns[state.Index]; c.held != nil || c.busy && c.uploading {
			o.After(0, c.takeBack)
		} else {
			c.socket = nil
		}
	}
	for _, read := range fx.Reads {
		o.After(readRoundTrips*o.rtt, func() { o.answerRead(read) })
	}
	if fx.Refresh {
		o.After(o.rtt, o.refresh)
	}
	if due := fx.TickAt; !due.IsZero() {
		o.tickAt = due
		o.At(due, func() {
			if o.tickAt == due {
				o.engine.Tick(o.Now())
				o.collect()
			}
		})
	}
}

// readRoundTrips is what a probe takes: Metadata, a login and the Fetch.
const readRoundTrips = 2 + dialRoundTrips

// answerRead lets every probe succeed. The model keeps no log, so a search finds nothing.
func (o *ours) answerRead(read engine.Read) {
	for i, asked := range read.Partitions {
		if read.Probe {
			read.Partitions[i].Response.Batches = []engine.Logged{asked.Expected}
		}
	}
	o.engine.OnRead(read, o.Now())
	o.collect()
}

func (o *ours) openConns() (count int) {
	for _, c := range o.conns {
		if c != nil && c.socket != nil {
			count++
		}
	}
	return count
}

func (c *conn) pump() {
	defer c.collect()
	switch {
	case c.busy || c.socket == nil && !c.state.Wanted():
		return
	case c.socket == nil && c.connectionLimit > 0 && c.state.Index >= c.connectionLimit:
		c.engine.OnUnreachable(c.state, os.ErrPermission, c.Now())
		return
	case c.socket == nil && c.coldStarts:
		c.busy, c.uploading = true, false
		c.After(dialRoundTrips*c.rtt, func() {
			c.socket, c.busy = c.dial(&c.uplink), false
			c.pump()
		})
		return
	case c.socket == nil:
		c.socket = c.dial(&c.uplink)
	case c.held != nil:
		c.askForRelease()
		return
	}
	r, askAt := c.engine.Next(c.state, c.Now())
	if r != nil {
		c.busy, c.uploading = true, r.Upload
		c.After(encodeTime, func() { c.write(r) })
	}
	c.askAgainAt(askAt)
}

func (c *conn) askAgainAt(askAt mono.Time) {
	if !askAt.IsZero() && askAt != c.askAt {
		c.At(askAt, func() {
			if c.askAt == askAt {
				c.pump()
			}
		})
	}
	c.askAt = askAt
}

func (c *conn) write(r *engine.Request[record]) {
	bytes := 0
	for i := range r.Batches {
		r.Batches[i].Stored = c.noteBatch(len(r.Batches[i].Records))
		bytes += r.Batches[i].Stored
	}
	c.engine.OnEncoded(r, c.Now())
	if r.Upload {
		c.upload(r, bytes)
	} else {
		c.send(r, &request{bytes: bytes, batches: len(r.Batches)})
	}
}

func (c *conn) send(r *engine.Request[record], wire *request) {
	r.HandshakeRTT, wire.answered = c.rtt, c.answered
	c.inFlight = append(c.inFlight, sentRequest{r, c.Elapsed + c.options.RequestTimeout})
	c.socket.write(wire)
	if c.busy = false; !c.watched {
		c.watch()
	}
	c.pump()
}

func (c *conn) answered(throttle time.Duration) {
	r := c.inFlight[0]
	c.inFlight = c.inFlight[1:]
	for i := range c.inFlight {
		c.inFlight[i].deadline += throttle
	}
	c.engine.OnResponse(r.Request, make([]engine.PartitionResponse, len(r.Batches)), throttle, c.Now())
	c.collect()
}

// watch closes the connection when its oldest request expires.
func (c *conn) watch() {
	if c.watched = len(c.inFlight) > 0; !c.watched {
		return
	}
	if left := c.inFlight[0].deadline - c.Elapsed; left > 0 || c.busy {
		c.After(max(left, encodeTime), c.watch)
		return
	}
	for _, r := range c.inFlight {
		c.engine.OnLost(r.Request, os.ErrDeadlineExceeded, true, c.Now())
	}
	c.socket.closed, c.socket, c.inFlight, c.watched = true, nil, nil, false
	c.engine.OnDisconnected(c.state, false, c.Now())
	c.pump()
}

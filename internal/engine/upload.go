package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// This file lets one ordered partition pass the TCP window. A broker does nothing with a
// request until its last byte comes, so the next full batches are uploaded on spare
// connections without it, and each is released when nothing else is in flight.
//
// It takes [Options.EarlyUploads], since a broker sets a request's whole size aside at its
// first bytes, from a pool that all clients share and whose size we cannot learn.
//
// An upload is a forecast, and no attempt: its batch stays unsent, and the partition's
// stream knows nothing of it. The release is an ordinary send, which is allowed only if the
// uploaded bytes are what that send would be now. Otherwise the upload is taken back, by
// closing its connection.

// maxUploads is how often a batch is uploaded before it goes the usual way, so that
// connections which never last until the release cannot hold it up for ever.
const maxUploads = 2

// maxUploadBytes bounds the uploads that one broker holds for us. It is a third of
// the least queued.max.request.bytes that Kafka accepts with its default request size.
const maxUploadBytes = 32 << 20

// uploader is all that the engine has for uploads. Without spares it stays empty.
type uploader[M any] struct {
	engine  *Engine[M]
	spares  []*Conn[M]      // each takes uploads while it has no partitions
	waiting []*Partition[M] // for a spare of their broker
	uploads []*upload[M]    // oldest first, and one at most for each connection
}

// upload is a batch on a spare connection, from [Engine.Next] until its release or its loss.
type upload[M any] struct {
	conn      *Conn[M]
	partition *Partition[M]
	batch     *batch[M]
	began     mono.Time

	// What its bytes rest on. A sealed batch can only lose records.
	header  BatchHeader
	topicID [16]byte
	count   int

	encoded   bool      // its writer no longer reads the batch
	due       bool      // its writer has been woken for the release
	takenBack bool      // its connection stays taken until the writer has noticed
	failure   Result[M] // of a batch that failed while the writer was reading it
}

func (up *uploader[M]) find(matches func(*upload[M]) bool) *upload[M] {
	if i := slices.IndexFunc(up.uploads, matches); i >= 0 {
		return up.uploads[i]
	}
	return nil
}

// on returns the upload that has a connection, or nil.
func (up *uploader[M]) on(c *Conn[M]) *upload[M] {
	return up.find(func(u *upload[M]) bool { return u.conn == c })
}

// of returns the upload that has a batch, or nil.
func (up *uploader[M]) of(b *batch[M]) *upload[M] {
	return up.find(func(u *upload[M]) bool { return u.batch == b && (!u.takenBack || !u.encoded) })
}

// held counts a partition's uploads that may yet be released.
func (up *uploader[M]) held(p *Partition[M]) (count int) {
	for _, u := range up.uploads {
		if u.partition == p && !u.takenBack {
			count++
		}
	}
	return count
}

// needs reports whether a connection has to stay open for uploads.
func (up *uploader[M]) needs(c *Conn[M]) bool {
	return slices.Contains(up.spares, c) || up.on(c) != nil
}

// isSpare reports whether a connection may take an upload.
func (up *uploader[M]) isSpare(c *Conn[M]) bool {
	return c.members == 0 && slices.Contains(up.spares, c)
}

// hasWorkFor reports whether a connection could take an upload now.
func (up *uploader[M]) hasWorkFor(c *Conn[M]) bool {
	// Taking an upload back would also end a request that was in flight before it.
	return up.isSpare(c) && c.inFlight == 0 && up.on(c) == nil && up.firstWaiting(c.broker) != nil
}

// firstWaiting returns the one with the fewest uploads among the partitions that wait for a broker's spares, or nil.
func (up *uploader[M]) firstWaiting(b *broker[M]) (first *Partition[M]) {
	for _, p := range up.waiting {
		if p.conn != nil && p.conn.broker == b && (first == nil || up.held(p) < up.held(first)) {
			first = p
		}
	}
	return first
}

// forecast returns the header that the unsent batch at a position will get, if those before it go as they are.
func forecast[M any](p *Partition[M], position int) BatchHeader {
	ahead := 0
	for _, b := range p.unsent[:position] {
		ahead += b.count
	}
	return p.stream.Forecast(ahead, p.numbering.offer())
}

// next returns the position of the batch that a spare could take, or -1. A
// partition in any trouble has none, since its forecasts are likely to be wrong.
func (up *uploader[M]) next(p *Partition[M]) int {
	e := up.engine
	if p.conn == nil || p.conn.broker.spares == 0 || p.route.Broker != p.conn.Broker || p.retry.pause.active ||
		len(p.stream.Unacked()) > p.stream.InFlight() || !p.linger.done || p.awaitingTxn || e.wouldExpire(e.now, up.uploadTime(p)) {
		return -1
	}
	for i, b := range p.unsent {
		switch {
		case up.of(b) != nil:
		case !b.sealed || b.sent || b.uploads >= maxUploads || p.splitter.sendable(b) < b.count:
			return -1
		case e.wouldExpire(b.accepted, up.uploadTime(p)) && !e.wouldExpire(b.accepted, p.conn.broker.scaler.DirectTime(i+1)):
			return -1 // Only the usual way is quick enough.
		default:
			return i
		}
	}
	return -1
}

func (up *uploader[M]) uploadTime(p *Partition[M]) time.Duration {
	return p.conn.broker.scaler.UploadTime(up.held(p), p.stream.InFlight())
}

// advance takes back what a partition can no longer release, and wakes the spares that have work.
func (up *uploader[M]) advance(p *Partition[M]) {
	if len(up.spares)+len(up.uploads)+len(up.waiting) == 0 {
		return
	}
	for _, u := range slices.Backward(up.uploads) {
		switch {
		case u.partition != p || u.takenBack:
		case !u.isValid():
			u.takeBack()
		case u.isDue() != u.due:
			u.due = !u.due
			u.conn.wake()
		}
	}
	if up.next(p) < 0 {
		up.stopWaiting(p)
		return
	}
	if !slices.Contains(up.waiting, p) {
		up.waiting = append(up.waiting, p)
	}
	for _, c := range p.conn.broker.conns {
		if up.hasWorkFor(c) {
			c.wake()
		}
	}
}

func (up *uploader[M]) stopWaiting(p *Partition[M]) {
	up.waiting = slices.DeleteFunc(up.waiting, func(other *Partition[M]) bool { return other == p })
}

// isValid reports whether the uploaded bytes are still what the batch would be sent as, and where.
func (u *upload[M]) isValid() bool {
	p := u.partition
	position := slices.Index(p.unsent, u.batch)
	return position >= 0 && u.batch.count == u.count &&
		forecast(p, position) == u.header && p.topic.id == u.topicID && p.route.Broker == u.conn.Broker
}

// isDue reports whether a valid upload's turn has come. There is no order across connections,
// so everything before it must have been answered.
func (u *upload[M]) isDue() bool {
	p := u.partition
	return p.unsent[0] == u.batch && p.stream.InFlight() == 0 && !p.retry.pause.active && p.route.awaitedRefresh == 0 && p.maySendNew()
}

// begin gives a spare the next batch.
func (up *uploader[M]) begin(c *Conn[M]) (*Request[M], mono.Time) {
	e := up.engine
	if until := c.broker.throttledUntil; until.After(e.now) {
		return nil, until
	}
	for up.hasWorkFor(c) {
		p := up.firstWaiting(c.broker)
		position := up.next(p)
		if up.stopWaiting(p); position < 0 {
			continue
		}
		b := p.unsent[position]
		if e.isLate() && e.wouldExpire(b.accepted, up.uploadTime(p)) {
			// Neither way is quick enough, and its expiry later on would change the sequences
			// of every upload behind it.
			p.failLate(b)
			p.advance()
			continue
		}
		u := &upload[M]{conn: c, partition: p, batch: b, began: e.now, header: forecast(p, position), topicID: p.topic.id, count: b.count}
		up.uploads, b.pinned = append(up.uploads, u), true
		b.uploads++
		r := &Request[M]{Upload: true, Batches: []RequestBatch[M]{p.attempt(b, u.header)}, conn: c, shared: true}
		p.advance()
		return r, 0
	}
	return nil, 0
}

// holdResult keeps the failure of a batch until its writer has let go of it.
func (up *uploader[M]) holdResult(b *batch[M], failure Result[M]) { up.of(b).failure = failure }

// onEncoded follows the writer's last look at the batch of an upload.
func (up *uploader[M]) onEncoded(r *Request[M]) {
	u := up.on(r.conn)
	if u.encoded = true; u.failure.Records != nil {
		u.partition.release(u.failure)
	}
}

// Release reports whether to send an upload's last byte now, which makes it a request like
// any other. If not, it returns the time to ask again, unless [Effects.Wake] comes first. An
// upload that is taken back is named by [Effects.Close], and then ends with [Engine.OnLost].
func (e *Engine[M]) Release(r *Request[M], now mono.Time) (released bool, askAgain mono.Time) {
	e.now = now
	u, c := e.uploader.on(r.conn), r.conn
	p, broker := u.partition, c.broker
	if !u.takenBack && u.isDue() && e.wouldExpire(u.batch.accepted, broker.roundTrips.small.Get(now)) {
		p.failLate(u.batch) // Even the least round trip would have it expire in flight, with an unknown outcome.
	}
	if p.advance(); u.takenBack {
		return false, 0
	}
	askAgain = u.stallsAt()
	if u.isDue() {
		at := broker.throttledUntil
		if !at.After(now) {
			at = c.reserveSlot()
		}
		if !at.After(now) {
			e.uploader.release(u, r)
			return true, 0
		}
		if at.Before(askAgain) {
			return false, at
		}
	}
	if askAgain.After(now) {
		return false, askAgain
	}
	e.uploader.onStall(broker)
	return false, 0
}

func (up *uploader[M]) release(u *upload[M], r *Request[M]) {
	e, p, b := up.engine, u.partition, u.batch
	up.remove(u)
	r.sentAt, r.sample.Span = e.now, e.now.Sub(u.began)
	r.sample.Bytes, r.sample.Uploaded, r.sample.Records, r.sample.Waiting = b.size, b.size, b.count, b.waitingUntil(r.sentAt)
	p.take(b)
	b.pinned = false
	// The stream drains, so that nothing follows on another connection. Nor does the
	// acknowledgement end stop-and-wait, since the partition would not hear of the spare's end.
	p.stream.OnNewConnection()
	r.begin(flow.Plan{})
	p.advance()
	e.counters.UploadsReleased++
}

func (up *uploader[M]) remove(u *upload[M]) {
	up.uploads = slices.DeleteFunc(up.uploads, func(other *upload[M]) bool { return other == u })
}

func (u *upload[M]) stallsAt() mono.Time {
	progress := u.began
	if ack := u.partition.stream.LastAck(); ack.After(progress) {
		progress = ack
	}
	return progress.Add(u.conn.broker.scaler.StallLimit())
}

// endIfLate treats a batch that is about to expire ahead of uploads as a stall. They are
// slower than was forecast, and would be taken back and begun again until they filled the link.
func (up *uploader[M]) endIfLate(p *Partition[M]) {
	u := up.find(func(u *upload[M]) bool { return u.partition == p && !u.takenBack })
	if u != nil && up.engine.wouldExpire(p.oldest().accepted, time.Nanosecond) {
		up.onStall(u.conn.broker)
	}
}

// onStall takes back every upload. A broker that bounds the memory for requests
// (queued.max.request.bytes) may be unable to read the one that they all wait for.
func (up *uploader[M]) onStall(b *broker[M]) {
	if b.spares > 0 {
		b.aimFor(b.scaler.GiveUp(up.engine.now))
	}
	for _, c := range b.conns {
		up.takeBackFrom(c)
	}
}

func (up *uploader[M]) takeBackFrom(c *Conn[M]) {
	if u := up.on(c); u != nil && !u.takenBack {
		u.takeBack()
		u.partition.advance()
	}
}

// takeBack closes the connection.
func (u *upload[M]) takeBack() {
	e := u.conn.engine
	u.takenBack, e.effects.Close = true, append(e.effects.Close, u.conn)
	e.counters.UploadsTakenBack++
}

// onLost reports whether a lost request was an upload that was never released. The broker cannot
// have written that, so it costs the batch nothing.
func (up *uploader[M]) onLost(r *Request[M]) bool {
	u := up.on(r.conn)
	if u == nil {
		return false
	}
	if up.remove(u); !u.takenBack {
		up.engine.counters.UploadsTakenBack++
	}
	u.conn.connected = false
	u.partition.advance()
	return true
}

// candidates returns up to n connections that could be spares. The first never is, since other
// requests may need it. If the number of connections is fixed, nor is one that has partitions.
func (up *uploader[M]) candidates(b *broker[M], n int) (found []*Conn[M]) {
	for _, c := range b.conns[1:] {
		if len(found) < n && (up.engine.opts.Scale || c.members == 0) {
			found = append(found, c)
		}
	}
	return found
}

// setSpares lets so many of a broker's connections take uploads. Those that they hold already keep their turn.
func (up *uploader[M]) setSpares(b *broker[M], n int) {
	if n == b.spares {
		return
	}
	b.spares = n
	up.spares = append(slices.DeleteFunc(up.spares, func(c *Conn[M]) bool { return c.broker == b }), up.candidates(b, n)...)
	b.sampler.Restart()
	for _, p := range b.partitions(up.engine.now, true) {
		p.advance()
	}
}

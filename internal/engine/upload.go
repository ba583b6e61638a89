package engine

import (
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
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

// upload is a batch on a spare connection, from [Engine.Next] until its release or its end.
type upload[M any] struct {
	conn      *Conn[M]
	partition *Partition[M]
	batch     *batch[M]
	began     time.Time

	// What its bytes rest on. A sealed batch can only lose records.
	header  BatchHeader
	topicID [16]byte
	count   int

	due       bool // its writer has been woken for the release
	takenBack bool
	failure   Result[M] // of a batch that failed while the writer was reading it
}

// uploader watches a partition for batches to upload, and for what voids them.
type uploader[M any] struct {
	p        *Partition[M]
	held     []*upload[M]
	queuedAt *broker[M] // whose spares it waits for
}

// isSpare reports whether the connection may take an upload.
func (c *Conn[M]) isSpare() bool { return c.spare && c.members == 0 }

func (c *Conn[M]) wantsUpload() bool {
	// Taking an upload back would also end a request that was in flight before it.
	return c.isSpare() && c.upload == nil && c.inFlight == 0 && len(c.broker.uploaders) > 0
}

// forecast returns the header that the unsent batch at a position will get, if those before it go as they are.
func (up *uploader[M]) forecast(position int) BatchHeader {
	p := up.p
	ahead := 0
	for _, b := range p.unsent[:position] {
		ahead += b.count
	}
	return p.stream.Forecast(ahead, p.numbering.offer())
}

// next returns the position of the batch that a spare could take, or -1. A
// partition in any trouble has none, since its forecasts are likely to be wrong.
func (up *uploader[M]) next() int {
	p := up.p
	if p.conn == nil || p.conn.broker.spares == 0 || p.route.Broker != p.conn.Broker || p.retry.pause.active ||
		len(p.stream.Unacked()) > p.stream.InFlight() || !p.lingerDone || p.awaitingTxn || p.wouldExpire(p.engine.now, up.uploadTime()) {
		return -1
	}
	for i, b := range p.unsent {
		switch {
		case b.upload != nil:
		case !b.sealed || b.sent || b.uploads >= maxUploads || p.splitter.sendable(b) < b.count:
			return -1
		case p.wouldExpire(b.accepted, up.uploadTime()) && !p.wouldExpire(b.accepted, p.conn.broker.scaler.DirectTime(i+1)):
			return -1 // Only the usual way is quick enough.
		default:
			return i
		}
	}
	return -1
}

func (up *uploader[M]) uploadTime() time.Duration {
	return up.p.conn.broker.scaler.UploadTime(len(up.held), up.p.stream.InFlight())
}

// wouldExpire reports whether a record that was accepted at a time cannot wait so much longer.
func (p *Partition[M]) wouldExpire(accepted time.Time, wait time.Duration) bool {
	timeout := p.engine.opts.DeliveryTimeout
	return timeout > 0 && p.engine.now.Sub(accepted)+wait > timeout
}

// advance takes back what can no longer be released, and wakes the spares that have work.
func (up *uploader[M]) advance() {
	for i := len(up.held) - 1; i >= 0; i-- {
		if u := up.held[i]; !u.isValid() {
			u.takeBack()
		} else if due := u.isDue(); due != u.due {
			u.due = due
			u.conn.wake()
		}
	}
	if up.next() < 0 {
		up.queueForSpare(nil)
	} else {
		up.queueForSpare(up.p.conn.broker)
	}
}

func (up *uploader[M]) queueForSpare(b *broker[M]) {
	old := up.queuedAt
	if old == b {
		return
	}
	if old != nil {
		old.uploaders = slices.DeleteFunc(old.uploaders, func(other *Partition[M]) bool { return other == up.p })
	}
	if up.queuedAt = b; b == nil {
		return
	}
	b.uploaders = append(b.uploaders, up.p)
	for _, c := range b.conns {
		if c.wantsUpload() {
			c.wake()
		}
	}
}

// isValid reports whether the uploaded bytes are still what the batch would be sent as, and where.
func (u *upload[M]) isValid() bool {
	p := u.partition
	position := slices.Index(p.unsent, u.batch)
	return position >= 0 && u.batch.upload == u && u.batch.count == u.count &&
		p.uploader.forecast(position) == u.header && p.topic.id == u.topicID && p.route.Broker == u.conn.Broker
}

// isDue reports whether a valid upload's turn has come. There is no order across connections,
// so everything before it must have been answered.
func (u *upload[M]) isDue() bool {
	p := u.partition
	return p.unsent[0] == u.batch && p.stream.InFlight() == 0 && !p.retry.pause.active && p.route.awaitedRefresh == 0 && p.maySendNew()
}

// beginUpload gives a spare the next batch of the partition that has the fewest uploads.
func (c *Conn[M]) beginUpload() (*Request[M], time.Time) {
	e, broker := c.engine, c.broker
	if broker.throttledUntil.After(e.now) {
		return nil, broker.throttledUntil
	}
	for c.wantsUpload() {
		p := slices.MinFunc(broker.uploaders, func(a, b *Partition[M]) int { return len(a.uploader.held) - len(b.uploader.held) })
		position := p.uploader.next()
		if p.uploader.queueForSpare(nil); position < 0 {
			continue
		}
		b := p.unsent[position]
		if p.wouldExpire(b.accepted, p.uploader.uploadTime()) {
			// Neither way is quick enough, and its expiry later on would change the sequences
			// of every upload behind it.
			p.failLate(b)
			p.advance()
			continue
		}
		u := &upload[M]{conn: c, partition: p, batch: b, began: e.now, header: p.uploader.forecast(position), topicID: p.topic.id, count: b.count}
		c.upload, p.uploader.held = u, append(p.uploader.held, u)
		b.upload, b.pinned, b.uploads = u, true, b.uploads+1
		r := &Request[M]{Upload: true, Batches: []RequestBatch[M]{p.attempt(b, u.header)}, conn: c, upload: u, shared: true}
		p.advance()
		return r, time.Time{}
	}
	return nil, time.Time{}
}

// onEncoded follows the writer's last look at the batch.
func (u *upload[M]) onEncoded() {
	if u.takenBack {
		u.batch.upload = nil
	}
	if u.failure.Records != nil {
		u.partition.release(u.failure)
	}
}

// Release reports whether to send an upload's last byte now, which makes it a request like
// any other. If not, it returns the time to ask again, unless [Effects.Wake] comes first. An
// upload that is taken back is named by [Effects.Close], and then ends with [Engine.OnLost].
func (e *Engine[M]) Release(r *Request[M], now time.Time) (released bool, askAgain time.Time) {
	e.now = now
	u, c := r.upload, r.conn
	p, broker := u.partition, c.broker
	if !u.takenBack && u.isDue() && p.wouldExpire(u.batch.accepted, broker.roundTrips.small.Get(now)) {
		p.failLate(u.batch) // It would expire in flight, with an unknown outcome.
	}
	if p.advance(); u.takenBack {
		return false, time.Time{}
	}
	askAgain = u.stallsAt()
	if u.isDue() {
		at := broker.throttledUntil
		if !at.After(now) {
			at = c.reserveSlot()
		}
		if !at.After(now) {
			u.release(r)
			return true, time.Time{}
		}
		if at.Before(askAgain) {
			return false, at
		}
	}
	if askAgain.After(now) {
		return false, askAgain
	}
	broker.onStall()
	return false, time.Time{}
}

func (u *upload[M]) release(r *Request[M]) {
	p, b := u.partition, u.batch
	u.end()
	r.upload, r.sentAt, r.sample.Span = nil, p.engine.now, p.engine.now.Sub(u.began)
	r.sample.Bytes, r.sample.Uploaded, r.sample.Records, r.sample.Waiting = b.size, b.size, b.count, b.waitingUntil(r.sentAt)
	p.take(b)
	b.pinned = false
	// The stream drains, so that nothing follows on another connection. Nor does the
	// acknowledgement count as a probe, since the partition would not hear of the spare's end.
	p.stream.OnNewConnection()
	r.begin(flow.Plan{})
	p.advance()
	p.engine.counters.UploadsReleased++
}

func (u *upload[M]) stallsAt() time.Time {
	progress := u.began
	if ack := u.partition.stream.LastAck(); ack.After(progress) {
		progress = ack
	}
	return progress.Add(u.conn.broker.scaler.StallLimit())
}

// endIfLate treats a batch that is about to expire ahead of uploads as a stall. They are
// slower than was forecast, and would be taken back and begun again until they filled the link.
func (up *uploader[M]) endIfLate() {
	if held := up.held; len(held) > 0 && up.p.wouldExpire(up.p.oldest().accepted, time.Nanosecond) {
		held[0].conn.broker.onStall()
	}
}

// onStall takes back every upload. A broker that bounds the memory for requests
// (queued.max.request.bytes) may be unable to read the one that they all wait for.
func (b *broker[M]) onStall() {
	if b.spares > 0 {
		b.aimFor(b.scaler.GiveUp(b.engine.now))
	}
	for _, c := range b.conns {
		c.takeBackUpload()
	}
}

func (c *Conn[M]) takeBackUpload() {
	if u := c.upload; u != nil && !u.takenBack {
		u.takeBack()
		u.partition.advance()
	}
}

// takeBack closes the connection, which stays taken until its writer has noticed.
func (u *upload[M]) takeBack() {
	e := u.conn.engine
	u.end()
	u.conn.upload, u.takenBack = u, true
	e.effects.Close = append(e.effects.Close, u.conn)
	e.counters.UploadsTakenBack++
}

// onLost ends an upload that was never released. The broker cannot have written it, so
// it costs the batch nothing.
func (u *upload[M]) onLost() {
	if !u.takenBack {
		u.end()
		u.conn.engine.counters.UploadsTakenBack++
	}
	u.conn.upload, u.conn.connected = nil, false
	u.partition.advance()
}

func (u *upload[M]) end() {
	held := &u.partition.uploader.held
	*held = slices.DeleteFunc(*held, func(other *upload[M]) bool { return other == u })
	if u.conn.upload = nil; u.batch.upload == u && !u.batch.pinned {
		u.batch.upload = nil
	}
}

// spareConns returns up to n connections that could be spares. The first never is, since other
// requests may need it. If the number of connections is fixed, nor is one that has partitions.
func (b *broker[M]) spareConns(n int) (found []*Conn[M]) {
	for _, c := range b.conns[1:] {
		if len(found) < n && (b.engine.opts.Scale || c.members == 0) {
			found = append(found, c)
		}
	}
	return found
}

// setSpares lets so many connections take uploads. Those that they hold already keep their turn.
func (b *broker[M]) setSpares(n int) {
	if n == b.spares {
		return
	}
	b.spares = n
	chosen := b.spareConns(n)
	for _, c := range b.conns {
		c.spare = slices.Contains(chosen, c)
	}
	b.sampler.Restart()
	for _, p := range b.partitions(b.engine.now, true) {
		p.advance()
	}
}

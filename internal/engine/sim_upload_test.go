package engine_test

import (
	"cmp"
	"slices"
)

// This file is the shell's and the broker's side of uploads. One counts as an attempt only from its release,
// with the bytes that were uploaded, so every other check holds it to what an ordinary send would have been.

// maybeChangeSpares takes the scaler's place.
func (l *link) maybeChangeSpares() {
	if !l.plan.uploads || !l.percent(25) {
		return
	}
	spares := pick(l.dice, l.IntN(l.plan.options.Conns), l.plan.options.Conns-1)
	l.tracef("broker %d is to have %d spares", l.broker.id, spares)
	l.conn.SetSpares(spares, l.Now())
	l.collect()
}

func (l *link) beginUpload(req *request) {
	l.tracef("%v uploads %v", l, req.batches)
	l.takenBack = false
	if l.conn.Index == 0 || len(l.awaiting) > 0 || len(req.batches) != 1 || l.plan.options.Relaxed {
		l.violatef("%v may not take this upload", l)
	}
	for _, r := range req.batches[0].records {
		if r.uploads++; r.result != nil || r.pinned || r.attempts > 0 || r.uploads > 2 {
			l.violatef("%v may not be uploaded", r)
		}
		r.pinned = true
	}
}

// hold follows the write of all but the last byte.
func (l *link) hold(req *request) {
	l.held = req
	if l.percent(l.plan.faultChance) {
		if f, ok := l.drawFault(); ok {
			l.strike(f, l.socket, req.batches[0].stream)
		}
	}
	if socket := l.socket; l.plan.shortSessions {
		l.After(l.roundTrips(3), func() {
			if l.held == req && !socket.hungUp {
				l.tracef("the session of %v ends", l)
				l.hangUp()
			}
		})
	}
}

func (l *link) askForRelease() {
	req := l.held
	released, askAt := l.engine.Release(req.Request, l.Now())
	if !released {
		l.collect()
		l.askAgainAt(askAt)
		return
	}
	p := req.batches[0]
	l.tracef("%v releases %v", l, p)
	l.reach(pathRelease)
	l.reachIf(pathReleaseInTransaction, l.plan.options.Transactional)
	l.reachIf(pathReleaseAfterResend, p.records[0].ID > 0 && p.stream.records[p.records[0].ID-1].attempts > 1)
	switch {
	case l.takenBack:
		l.violatef("%v is released after it was taken back", p)
	case p.stream.inFlight > 0:
		l.violatef("%v is released before the batch ahead is answered", p)
	case p.topicID != p.stream.partition.TopicID() || l.broker.id != p.stream.partition.Leader():
		l.violatef("%v is released although its topic or leader has changed", p)
	}
	req.began = l.Elapsed
	l.beginAttempts(req)
	p.stream.history.warn() // An acknowledgement on a spare ends no stop-and-wait.
	for _, r := range p.records {
		r.pinned = false
	}
	l.held, l.askAt = nil, 0
	l.collect()
	l.send(req)
	l.broker.readOn()
}

// takeBack is the shell's answer to Effects.Close, if the connection has an upload.
func (l *link) takeBack() bool {
	if l.held == nil && (l.encoding == nil || !l.encoding.Upload) {
		return false
	}
	l.tracef("%v takes its upload back", l)
	l.reach(pathTakenBack)
	l.reachIf(pathTakenBackWhileEncoding, l.held == nil)
	l.takenBack = true
	socket := l.socket
	l.After(0, func() {
		if !socket.hungUp {
			l.hangUp()
		}
	})
	return true
}

// loseUpload tells none of the checks, so any retry or doubt that it causes is a violation.
func (l *link) loseUpload() {
	req := l.held
	l.held = nil
	l.reachIf(pathUploadLost, !l.takenBack)
	l.engine.OnLost(req.Request, errConnectionLost, false, l.Now())
	l.collect()
	l.broker.readOn()
}

// isStarved reports whether uploads hold all of the broker's memory for requests, so that it cannot read the
// socket's next one.
func (s *socket) isStarved() bool {
	if s.plan.uploadMemory == 0 || s.inbox[0].Upload {
		return false
	}
	holding := slices.DeleteFunc(slices.Clone(s.link.broker.sockets), func(other *socket) bool {
		return other.link.socket != other || other.link.held == nil
	})
	starved := len(holding) >= s.plan.uploadMemory
	s.reachIf(pathStarved, starved)
	return starved
}

func (b *broker) readOn() {
	for _, s := range b.sockets {
		s.serveNext()
	}
}

// uploadsOf counts the stream's uploads that wait for their release.
func (w *world) uploadsOf(s *stream) (count int) {
	for _, l := range w.links {
		if req := cmp.Or(l.held, l.encoding); req != nil && req.Upload && req.batches[0].stream == s {
			count++
		}
	}
	return count
}

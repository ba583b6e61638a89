package engine

import (
	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// loss is why a connection failed. Its oldest request tells, for all that were on it.
type loss struct {
	at mono.Time // of the latest loss, also after the next dial

	judged        bool
	behindBacklog bool  // it had waited behind our own requests
	silence       error // or for a broker that was long silent, and ended with this error
}

// OnLost ends a request whose connection failed. maybeWritten is false only if no
// byte of it reached the socket.
func (e *Engine[M]) OnLost(r *Request[M], cause error, maybeWritten bool, now mono.Time) {
	e.now = now
	if e.uploader.onLost(r) {
		return
	}
	c := r.conn
	if !c.loss.judged {
		c.loss, c.unmeasured = r.judgeLoss(cause), true
		c.flow.OnLoss(r.token, now)
	}
	c.broker.sampler.Restart()
	response := PartitionResponse{Err: cause}
	class := errcode.Class{Action: errcode.Retry, MaybeWritten: maybeWritten, Refresh: errcode.RefreshIfRepeated}
	for _, a := range r.Batches {
		a.owner.retry.lostAt = c.loss.at
		if c.loss.behindBacklog && a.owner.retry.excuse(a.batch) {
			a.owner.retry.endExcusedAttempt(a.batch, cause, class)
		} else {
			a.owner.endAttempt(a.batch, &response, class)
		}
	}
	r.end()
	if c.loss.behindBacklog {
		c.broker.shrinkTo(1)
	}
}

// judgeLoss puts a long wait down to our own backlog if the request spent much of it behind
// those before it, or those on the broker's other connections. That takes progress since
// the last loss, so a silent broker still uses up retries.
func (r *Request[M]) judgeLoss(cause error) loss {
	c, e := r.conn, r.conn.engine
	horizon, lastAck := flow.Horizon(e.opts.RequestTimeout), c.broker.sampler.LastResponse()
	shared := r.shared || c.broker.active > 1
	l := loss{at: e.now, judged: true}
	switch {
	case e.now.Sub(r.sentAt) <= horizon:
	case lastAck.After(c.loss.at) && (shared || lastAck.Sub(r.sentAt) > horizon):
		l.behindBacklog = true
	default:
		l.silence = cause
	}
	return l
}

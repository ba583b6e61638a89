package saramapipe

import (
	"context"
	"time"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// upload writes a request without its last byte, and sends that when the call is released.
// Until then the broker cannot act on it, no response is due, and the only way to withdraw
// it is to end the connection. Nothing may be in flight.
func (p *pipeline) upload(c *call, timer *time.Timer) {
	began := time.Now()
	p.socket.DiscardOnClose(true)
	last, uploaded, err := p.writeAllButLast(c)
	if err == nil {
		err = p.awaitRelease(c, timer)
	}
	if err != nil {
		p.fail(err)
		c.finish(ErrUploadTakenBack)
		return
	}
	p.socket.DiscardOnClose(false)
	p.lastUpload = time.Since(began)
	p.send(c, []byte{last}, uploaded) // Under TLS, each write ends a record.
}

func (p *pipeline) writeAllButLast(c *call) (last byte, uploaded int, err error) {
	frame := protocol.GetBuffer()
	defer frame.Release()
	if err := p.encode(c, frame); err != nil {
		return 0, 0, err
	}
	setCorrelationID(frame.Bytes, p.inFlight.beginUpload(c, time.Now(), p.timeouts))
	defer p.inFlight.writeEnded()
	end := len(frame.Bytes) - 1
	uploaded, err = p.socket.Write(frame.Bytes[:end])
	return frame.Bytes[end], uploaded, err
}

// awaitRelease gives up before the broker could hang up on the last byte, which would leave
// the outcome unknown: when the connection has been idle for long, or its session is ending.
// A broker checks the session only when a request is whole, and none can be renewed before.
func (p *pipeline) awaitRelease(c *call, timer *time.Timer) error {
	limit, cause := time.Now().Add(p.settings.IdleTimeout), errIdle
	if renewAt := p.session.RenewAt; !renewAt.IsZero() && renewAt.Before(limit) {
		limit, cause = renewAt, errSessionOver
	}
	for p.ctx.Err() == nil {
		if !time.Now().Before(limit) {
			return cause
		}
		released, askAgain := c.release()
		if released {
			return nil
		}
		if askAgain.IsZero() || askAgain.After(limit) {
			askAgain = limit
		}
		p.pause(timer, time.Until(askAgain))
	}
	return context.Cause(p.ctx)
}

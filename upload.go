package saramapipe

import (
	"context"
	"time"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// upload writes a request without its last byte, and sends that when the call is released.
// Until then the broker cannot act on it, no response is due, and the only way to withdraw
// it is to end the connection. Nothing may be in flight.
//
// That close is an orderly one, which TCP repeats until it arrives. A reset is sent once, and
// if it is lost the broker keeps the request's memory. What the socket still sends cannot
// complete the request, since it never had the last byte and nothing is written after a failure.
func (p *pipeline) upload(c *call, timer *time.Timer) {
	began := time.Now()
	last, uploaded, err := p.writeAllButLast(c)
	if err == nil {
		err = p.awaitRelease(c, timer)
	}
	if err != nil {
		p.fail(err)
		c.finish(ErrUploadTakenBack)
		return
	}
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
	end := len(frame.Bytes) - 1
	uploaded, err = p.writeBytes(frame.Bytes[:end])
	return frame.Bytes[end], uploaded, err
}

// awaitRelease gives up before the broker could hang up on the last byte, which would leave
// the outcome unknown: when the connection has been idle for long, or its session is ending.
// A broker checks the session only when a request is whole, and none can be renewed before.
func (p *pipeline) awaitRelease(c *call, timer *time.Timer) error {
	limit, cause := time.Now().Add(p.settings.IdleTimeout), protocol.ErrIdle
	if renewAt := p.session.RenewAt; !renewAt.IsZero() && renewAt.Before(limit) {
		limit, cause = renewAt, errSessionOver
	}
	for p.ctx.Err() == nil {
		if !time.Now().Before(limit) {
			return cause
		}
		released, askAgain := c.Release()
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

package saramapipe

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/buffer"
	"github.com/saramapipe/saramapipe/internal/message"
	"github.com/saramapipe/saramapipe/internal/panics"
)

// releaseBytes is how much of the buffer delivered messages may hold on to, so
// that freeing it does not take the loop's lock for each of them.
const releaseBytes = 64 << 10

// deliverer is the goroutine that runs the callbacks, so that no connection's
// reader ever waits for the user.
type deliverer struct {
	loop          *loop
	settings      *settings
	stop, stopped chan struct{}
	unreleased    delivered
}

// delivered is messages of one flush group whose callbacks have returned.
type delivered struct {
	group           *buffer.FlushGroup
	messages, bytes int
	slices          [][]message.Record // cleared, for the engine to use again
}

func startDelivery(l *loop, s *settings) *deliverer {
	d := &deliverer{loop: l, settings: s, stop: make(chan struct{}), stopped: make(chan struct{})}
	go d.run()
	return d
}

// close may be called once every message has been delivered.
func (d *deliverer) close() {
	close(d.stop)
	<-d.stopped
}

func (d *deliverer) run() {
	defer close(d.stopped)
	var results []engineResult
	for {
		select {
		case <-d.loop.resultsReady:
		case <-d.stop:
			return
		}
		results = d.loop.takeResults(results)
		for i := range results {
			d.deliver(&results[i])
		}
		clear(results)
		d.release()
	}
}

func (d *deliverer) deliver(result *engineResult) {
	err := resultError(result)
	d.loop.observer.result(result)
	// Without acks, sarama leaves the message as it was.
	acknowledged := err == nil && d.settings.sarama.Producer.RequiredAcks != sarama.NoResponse
	u := &d.unreleased
	for i := range result.Records {
		m := &result.Records[i].Message
		if acknowledged {
			m.Source.Offset = -1
			if result.Offset >= 0 {
				m.Source.Offset = result.Offset + int64(i)
			}
			if result.AppendTime >= 0 {
				m.Source.Timestamp = time.UnixMilli(result.AppendTime)
			}
		}
		// A Flush must not wait for the callback of a message that came after it.
		if m.Group != u.group || u.bytes >= releaseBytes {
			d.release()
		}
		if m.Done != nil {
			panics.Handle(func() { m.Done(m.Source, err) })
		}
		u.group, u.messages, u.bytes = m.Group, u.messages+1, u.bytes+result.Records[i].Cost
	}
	clear(result.Records)
	u.slices = append(u.slices, result.Records)
}

func (d *deliverer) release() {
	u := &d.unreleased
	if u.messages == 0 {
		return
	}
	d.loop.release(u)
	clear(u.slices)
	*u = delivered{slices: u.slices[:0]}
}

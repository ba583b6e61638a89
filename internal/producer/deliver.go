package producer

import (
	"cmp"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/producer/buffer"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

// Delivered messages are released together, so that freeing the buffer does not take the loop's
// lock for each. That is up to maxReleaseBytes, and to a share of a small buffer.
const (
	maxReleaseBytes = 64 << 10
	releaseShare    = 16
)

// resultQueue is results in order, waiting for one deliverer. The loop's lock guards them.
type resultQueue struct {
	results []engineResult
	ready   syncx.Signal
}

// resultQueues says where each result goes. The two are the same unless failures are
// delivered apart.
type resultQueues struct{ successes, failures *resultQueue }

func (qs *resultQueues) addQueue() *resultQueue {
	qs.failures = &resultQueue{ready: syncx.NewSignal()}
	qs.successes = cmp.Or(qs.successes, qs.failures)
	return qs.failures
}

func (qs *resultQueues) add(results []engineResult) {
	for i := range results {
		q := qs.successes
		if results[i].Err != nil {
			q = qs.failures
		}
		if q.results = append(q.results, results[i]); len(q.results) == 1 {
			q.ready.Notify()
		}
	}
}

// deliverer is a goroutine that runs callbacks, so that no connection's reader ever waits
// for the user.
type deliverer struct {
	loop       *loop
	settings   *Settings
	queue      *resultQueue
	unreleased delivered
	// releaseBytes is how much it releases together.
	releaseBytes int
}

// delivered is messages of one flush group whose callbacks have returned.
type delivered struct {
	group           *buffer.FlushGroup
	messages, bytes int
	slices          [][]message.Record // cleared, for the engine to use again
}

// DeliverFailuresApart gives failures a deliverer of their own, so that neither kind of callback waits
// for the other. Gapless keeps to one, for the order of its results. It must precede the first message.
func (p *Producer) DeliverFailuresApart() {
	if !p.settings.Engine.Gapless {
		p.startDeliverer()
	}
}

// startDeliverer starts the one that runs every callback, or the second time that of the failures.
func (p *Producer) startDeliverer() {
	d := &deliverer{loop: p.loop, settings: p.settings, queue: p.loop.addResultQueue()}
	d.releaseBytes = min(p.settings.MaxBufferedBytes/releaseShare, maxReleaseBytes)
	p.deliverers.Go(func() { d.run(p.delivered) })
}

func (d *deliverer) run(stop <-chan struct{}) {
	var results []engineResult
	for {
		select {
		case <-d.queue.ready:
		case <-stop:
			return
		}
		results = d.loop.takeResults(d.queue, results)
		// A callback may wait for a sender, who must not wait for the room of earlier ones.
		ahead := d.mostUnreleased(results)
		if ahead > 0 {
			d.loop.adjustCost(-ahead)
		}
		for i := range results {
			d.deliver(&results[i])
		}
		clear(results)
		d.unreleased.bytes -= ahead
		d.release()
	}
}

// mostUnreleased returns the most that delivered messages can hold while another one's callback runs.
func (d *deliverer) mostUnreleased(results []engineResult) (bytes int) {
	latest := 0
	for i := range results {
		for j := range results[i].Records {
			if bytes, latest = bytes+latest, results[i].Records[j].Cost; bytes >= d.releaseBytes {
				return d.releaseBytes
			}
		}
	}
	return bytes
}

func (d *deliverer) deliver(result *engineResult) {
	result.Err = publicError(result.Err)
	err := resultError(result)
	d.loop.observer.result(result)
	// Without acks, sarama leaves the message as it was.
	if err == nil && d.settings.Sarama.Producer.RequiredAcks != sarama.NoResponse {
		setPositions(result)
	}
	// The records share one guard, so after a panic that was handled the rest need another.
	for rest := result.Records; len(rest) > 0; {
		panics.Handle(func() {
			for len(rest) > 0 {
				r := &rest[0]
				rest = rest[1:]
				d.callBack(r, err)
			}
		})
	}
	clear(result.Records)
	d.unreleased.slices = append(d.unreleased.slices, result.Records)
}

// setPositions tells acknowledged messages where they are in the log.
func setPositions(result *engineResult) {
	for i := range result.Records {
		msg := result.Records[i].Message.Source
		msg.Offset = -1
		if result.Offset >= 0 {
			msg.Offset = result.Offset + int64(i)
		}
		if result.AppendTime >= 0 {
			msg.Timestamp = time.UnixMilli(result.AppendTime)
		}
	}
}

func (d *deliverer) callBack(r *message.Record, err error) {
	m, u := &r.Message, &d.unreleased
	// A Flush must not wait for the callback of a message that came after it.
	if m.Group != u.group || u.bytes >= d.releaseBytes {
		d.release()
		u.group = m.Group
	}
	u.messages, u.bytes = u.messages+1, u.bytes+r.Cost
	if m.Done != nil {
		m.Done(m.Source, err)
	}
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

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

// releaseBytes is how much of the buffer delivered messages may hold on to, so
// that freeing it does not take the loop's lock for each of them.
const releaseBytes = 64 << 10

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
}

// delivered is messages of one flush group whose callbacks have returned.
type delivered struct {
	group           *buffer.FlushGroup
	messages, bytes int
	slices          [][]message.Record // cleared, for the engine to use again
}

// StartDeliverer starts the one that runs every callback. A second call, which must precede the
// first message, gives failures another, so that neither kind of callback waits for the other.
func (p *Producer) StartDeliverer() {
	d := &deliverer{loop: p.loop, settings: p.settings, queue: p.loop.addResultQueue()}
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
		for i := range results {
			d.deliver(&results[i])
		}
		clear(results)
		d.release()
	}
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
	if m.Group != u.group || u.bytes >= releaseBytes {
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

package saramapipe

import (
	"context"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/message"
	"github.com/saramapipe/saramapipe/internal/partitioner"
)

const (
	// maxBurstRecords bounds how long a burst holds the loop's lock.
	maxBurstRecords = 1024
	// maxBurstAge is about how long a record waits while a slow partitioner places the next ones.
	maxBurstAge = time.Millisecond
	// clockStride is how many records share a reading of the clock, which costs as much as
	// a quick partitioner, once that many have shown the partitioner to be quick.
	clockStride = 8
)

// burst takes consecutive messages of one sender through the loop together: one
// event admits them, and one appends them. The outcome is that of calling Produce
// for each.
//
// An interceptor or an encoder of the user's may block, even for an earlier message's
// result. So a message that needs one goes alone, after those before it.
type burst struct {
	entries []burstEntry
	cost    int
}

type burstEntry struct {
	record message.Record
	alone  bool

	accepted time.Time
	open     partitioner.Choice
	failure  error
}

// add takes a message, and reports whether another could be admitted with it.
func (b *burst) add(p *Producer, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) (more bool) {
	b.entries = append(b.entries, burstEntry{})
	e := &b.entries[len(b.entries)-1]
	e.record.Message.Source, e.record.Message.Done = msg, done
	e.alone = msg == nil || p.interceptors != nil || !message.HasPlainEncoders(msg) || message.Measure(&e.record) != nil
	b.cost += e.record.Cost
	return !e.alone && len(b.entries) < maxBurstRecords
}

// send empties the burst. refused gets each message for which Produce would have
// returned an error, with its place in the burst. room is what the buffer had left
// after the last admission, or 0 if that is not known.
func (b *burst) send(ctx context.Context, p *Producer, refused func(i int, msg *sarama.ProducerMessage, err error)) (room int) {
	for i := 0; i < len(b.entries); {
		first, admitted := &b.entries[i], 0
		if !first.alone && ctx.Err() == nil {
			admitted, room = p.loop.admitAll(b.entries[i:])
		}
		if admitted > 0 {
			p.enqueueAll(b.entries[i : i+admitted])
			i += admitted
			continue
		}
		m := &first.record.Message
		if err := p.Produce(ctx, m.Source, m.Done); err != nil {
			refused(i, m.Source, err)
		}
		room = 0
		i++
	}
	clear(b.entries)
	b.entries, b.cost = b.entries[:0], 0
	return room
}

// enqueueAll partitions and encodes admitted records, and hands them to the loop.
func (p *Producer) enqueueAll(entries []burstEntry) {
	from, next := 0, 0
	appendEarlier := func() {
		if from < next {
			p.loop.appendAll(entries[from:next])
			from = next
		}
	}
	var now time.Time
	for ; next < len(entries); next++ {
		if waiting := next - from; waiting < clockStride || waiting%clockStride == 0 {
			now = p.clock.Now()
		}
		e := &entries[next]
		if e.accepted = now; now.Sub(entries[from].accepted) > maxBurstAge {
			appendEarlier()
		}
		var queued bool
		if e.failure = message.CheckSize(e.record.Size, p.settings.sarama); e.failure == nil {
			e.open, queued, e.failure = p.router.RouteBehind(&e.record, e.accepted, appendEarlier)
		}
		if queued {
			from++
		} else if e.failure == nil {
			e.failure = message.Encode(&e.record, e.accepted)
		}
	}
	appendEarlier()
}

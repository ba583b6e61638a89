package producer

import (
	"context"
	"sync"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// Barrier is sent through Input and dropped. The next message is received only when
// all before the barrier are in the core producer.
var Barrier = new(sarama.ProducerMessage)

// intake takes an AsyncProducer's messages from Input to the core producer.
//
// An unbuffered channel has its sender and receiver take turns on one core. So the
// receiver only collects messages, and a second goroutine sends what has come meanwhile
// as one burst. Neither waits for a burst to grow.
type intake struct {
	core   *Producer
	report func(*sarama.ProducerMessage, error)

	sending syncx.CtxMutex // keeps the bursts in order, and guards taken
	taken   *burst

	mu         sync.Mutex // guards the fields below
	collecting *burst
	room       int // what the buffer is sure to have for it, since nobody else sends
}

// Intake sends what comes on input, and returns when that is closed and all of it is sent.
func (p *Producer) Intake(input <-chan *sarama.ProducerMessage, report func(*sarama.ProducerMessage, error)) {
	in := &intake{core: p, report: report, sending: syncx.NewCtxMutex(), taken: new(burst), collecting: new(burst), room: p.loop.room()}
	in.run(input)
}

func (in *intake) run(input <-chan *sarama.ProducerMessage) {
	collected := syncx.NewSignal()
	var sender sync.WaitGroup
	defer sender.Wait()
	defer close(collected)
	sender.Go(func() {
		for range collected {
			in.send()
		}
	})

	for msg := range input {
		switch msg {
		case Barrier:
			in.send()
		case nil:
			in.core.settings.Log.Printf("a nil message was ignored")
		default:
			if first, more := in.collect(msg); !more {
				in.send() // Input blocks meanwhile.
			} else if first {
				collected.Notify()
			}
		}
	}
}

// collect reports whether msg begins a burst, and whether another message may be taken
// before that is sent. With transactions none may: it could wait there until the next has begun.
//
// The user's encoders give their lengths here, so that Input can go on while they encode, as in sarama.
func (in *intake) collect(msg *sarama.ProducerMessage) (first, more bool) {
	var e partitioner.Entry
	if in.core.prepare(&e, msg, in.report); e.Alone && in.core.interceptors == nil {
		measure(&e)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	b := in.collecting
	more = b.add(&e) && b.cost < in.room && !in.core.IsTransactional()
	return len(b.entries) == 1, more
}

// send returns when all that has been collected is in the core producer.
func (in *intake) send() {
	ctx := context.Background()
	_ = in.sending.Lock(ctx) // It fails only with its context.
	defer in.sending.Unlock()
	b := in.takeBurst()
	if len(b.entries) == 0 {
		return
	}
	in.core.loop.inputBusy.Store(len(b.entries) > 1)
	b.send(ctx, in.core, func(_ int, msg *sarama.ProducerMessage, err error) { in.report(msg, err) })
	room := in.core.loop.room()

	in.mu.Lock()
	defer in.mu.Unlock()
	in.room = room
}

func (in *intake) takeBurst() *burst {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.collecting, in.taken = in.taken, in.collecting
	in.room -= in.taken.cost
	return in.taken
}

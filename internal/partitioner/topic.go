package partitioner

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/eapache/go-resiliency/breaker"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/message"
	"github.com/saramapipe/saramapipe/internal/panics"
)

const (
	// growthCheckGap is the shortest time between two refreshes that were prompted
	// by a partitioner choosing a partition beyond the list.
	growthCheckGap = time.Second
	notChosen      = -1
)

// errNeedsLookup says that a message cannot be partitioned with the lists at hand.
var errNeedsLookup = errors.New("saramapipe: the topic's partitions are not known yet")

// topic is one topic's partitioner, with the records that wait for its lists.
type topic struct {
	conf    *Config
	stopped *atomic.Bool
	name    string
	queues  engine.TopicRef[message.Message] // guarded by the engine's lock

	// mu guards the fields below, and keeps the partitioner to one call at a time.
	mu            sync.Mutex
	partitioner   sarama.Partitioner // set once
	all, writable list
	version       uint64 // the source's, when they were taken
	waiting       []waitingRecord
	expiry        *time.Timer
	breaker       lookupBreaker
	growthChecked time.Time // the latest refresh for a partition beyond the list
}

type waitingRecord struct {
	record   message.Record
	accepted time.Time
	list     *list
	choice   int32 // the partitioner's, if it has run
}

func newTopic(conf *Config, stopped *atomic.Bool, name string) *topic {
	return &topic{
		conf: conf, stopped: stopped, name: name,
		all: list{lookUp: conf.Source.Partitions}, writable: list{lookUp: conf.Source.WritablePartitions},
	}
}

// route sets the message's partition, or queues the record and takes charge of it.
func (t *topic) route(r *message.Record, now time.Time, beforeQueueing func()) (open Choice, queued bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.breaker.isOpen(now) {
		return open, false, breaker.ErrBreakerOpen
	}
	l, err := t.listFor(r.Message.Source)
	if err != nil {
		return open, false, err
	}
	choice := int32(notChosen)
	if len(t.waiting) == 0 {
		t.follow(now)
		if open, err := t.choose(r.Message.Source, l, &choice); err != errNeedsLookup { //nolint:errorlint // never wrapped
			return open, false, err
		}
	}
	// Checked under t.mu, which Stop takes after setting the flag.
	if t.stopped.Load() {
		return open, false, sarama.ErrShuttingDown
	}
	beforeQueueing()
	t.waiting = append(t.waiting, waitingRecord{*r, now, l, choice})
	if len(t.waiting) == 1 {
		t.watchExpiry()
		t.startLookup(l, choice != notChosen)
	}
	return open, true, nil
}

// listFor returns the list that the partitioner chooses from for msg.
func (t *topic) listFor(msg *sarama.ProducerMessage) (_ *list, err error) {
	defer panics.AsError("the Partitioner", &err)
	if t.partitioner == nil {
		t.partitioner = t.conf.NewPartitioner(t.name)
	}
	if requiresConsistency(t.partitioner, msg) {
		return &t.all, nil
	}
	return &t.writable, nil
}

// choose runs the partitioner, once for each message, and sets msg.Partition unless
// it leaves that open.
func (t *topic) choose(msg *sarama.ProducerMessage, l *list, choice *int32) (open Choice, err error) {
	defer panics.AsError("the Partitioner", &err)
	partitions := l.partitions
	count := int32(len(partitions))
	if count == 0 {
		return open, errNeedsLookup
	}
	if _, sticky := t.partitioner.(*Sticky); sticky && l == &t.writable {
		return Choice{t, partitions}, nil
	}
	if *choice == notChosen {
		chosen, err := t.partitioner.Partition(msg, count)
		if err != nil {
			return open, err
		}
		if chosen < 0 {
			return open, sarama.ErrInvalidPartition
		}
		*choice = chosen
	}
	if *choice >= count {
		if time.Since(t.growthChecked) >= growthCheckGap {
			return open, errNeedsLookup // The partition may have been added since the last refresh.
		}
		return open, sarama.ErrInvalidPartition
	}
	msg.Partition = partitions[*choice]
	return Choice{topic: t}, nil
}

func requiresConsistency(partitioner sarama.Partitioner, msg *sarama.ProducerMessage) bool {
	if dynamic, ok := partitioner.(sarama.DynamicConsistencyPartitioner); ok {
		return dynamic.MessageRequiresConsistency(msg)
	}
	return partitioner.RequiresConsistency()
}

// lookupEnded emits the records that a lookup of l has settled. As in sarama, one that
// finds nothing fails only the oldest record, and the next gets a lookup of its own.
// That may well succeed: the source keeps what it learned in spite of an error.
func (t *topic) lookupEnded(l *list, found bool, err error, now time.Time) {
	switch {
	case found:
		t.breaker.succeeded()
	case errors.Is(err, sarama.ErrShuttingDown):
		for len(t.waiting) > 0 {
			t.emitFirst(Choice{}, err)
		}
	case len(t.waiting) > 0 && t.waiting[0].list == l:
		if err != nil {
			t.breaker.failed(now)
		}
		t.emitFirst(Choice{}, cmp.Or[error](err, sarama.ErrLeaderNotAvailable))
		for len(t.waiting) > 0 && t.breaker.isOpen(now) {
			t.emitFirst(Choice{}, breaker.ErrBreakerOpen)
		}
	}
	for len(t.waiting) > 0 {
		first := &t.waiting[0]
		open, err := t.choose(first.record.Message.Source, first.list, &first.choice)
		if err == errNeedsLookup { //nolint:errorlint // never wrapped
			t.startLookup(first.list, first.choice != notChosen && len(first.list.partitions) > 0)
			return
		}
		t.emitFirst(open, err)
	}
}

// emitFirst passes the oldest waiting record on, as a failure unless err is nil.
func (t *topic) emitFirst(open Choice, err error) {
	first := t.waiting[0]
	t.waiting[0] = waitingRecord{}
	if t.waiting = t.waiting[1:]; len(t.waiting) == 0 {
		t.waiting = nil
		if t.expiry != nil {
			t.expiry.Stop()
		}
	}
	t.conf.Emit(&first.record, first.accepted, open, err)
}

func (t *topic) failWaiting(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.waiting) > 0 {
		t.emitFirst(Choice{}, cause)
	}
}

// watchExpiry holds the waiting records to DeliveryTimeout.
func (t *topic) watchExpiry() {
	timeout := t.conf.DeliveryTimeout
	if timeout == 0 || len(t.waiting) == 0 {
		return
	}
	t.expiry = time.AfterFunc(timeout-time.Since(t.waiting[0].accepted), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for len(t.waiting) > 0 && time.Since(t.waiting[0].accepted) >= timeout {
			t.emitFirst(Choice{}, engine.ErrDeliveryTimeout)
		}
		t.expiry.Stop()
		t.watchExpiry()
	})
}

package partitioner

import (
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
	// After breakerFailures failed lookups in a row, a topic's messages fail at
	// once for breakerTime, as in sarama.
	breakerFailures = 3
	breakerTime     = 10 * time.Second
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

	// mu guards the fields below, and keeps the partitioner to one call at a time.
	mu          sync.Mutex
	partitioner sarama.Partitioner
	lists       *partitionLists // nil until the first lookup ends
	lookup      *partitionLists // the lookup under way, if any
	waiting     []waitingRecord
	expiry      *time.Timer

	failures      int       // lookups in a row
	brokenUntil   time.Time // when the breaker closes again
	growthChecked time.Time // the latest refresh for a partition beyond the list
}

type waitingRecord struct {
	record   message.Record
	accepted time.Time
	choice   int32 // the partitioner's, if it has run
}

// route sets the message's partition, or queues the record and takes charge of it.
func (t *topic) route(r *message.Record, now time.Time) (open Choice, queued bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failures >= breakerFailures && now.Before(t.brokenUntil) {
		return open, false, breaker.ErrBreakerOpen
	}
	choice := int32(notChosen)
	if len(t.waiting) == 0 && t.lists != nil {
		t.freshenLists(now)
		if open, err := t.choose(r.Message.Source, &choice, false); err != errNeedsLookup { //nolint:errorlint // never wrapped
			return open, false, err
		}
	}
	// Checked under t.mu, which Stop takes after setting the flag.
	if t.stopped.Load() {
		return open, false, sarama.ErrShuttingDown
	}
	t.waiting = append(t.waiting, waitingRecord{*r, now, choice})
	if len(t.waiting) == 1 {
		t.watchExpiry()
	}
	t.startLookup(choice != notChosen)
	return open, true, nil
}

// choose runs the partitioner, once for each message, and sets msg.Partition unless
// it leaves that open. Right after a lookup, an empty list is an error and no reason to wait.
func (t *topic) choose(msg *sarama.ProducerMessage, choice *int32, afterLookup bool) (open Choice, err error) {
	defer panics.AsError("the Partitioner", &err)
	if t.partitioner == nil {
		t.partitioner = t.conf.NewPartitioner(t.name)
	}
	list := t.lists.writable
	consistent := requiresConsistency(t.partitioner, msg)
	if consistent {
		list = t.lists.all
	}
	count := int32(len(list.partitions))
	switch {
	case count == 0 && !afterLookup:
		return open, errNeedsLookup
	case list.err != nil:
		return open, list.err
	case count == 0:
		return open, sarama.ErrLeaderNotAvailable
	}

	if sticky, ok := t.partitioner.(*Sticky); ok && !consistent {
		return Choice{&sticky.rotation, list.partitions}, nil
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
	msg.Partition = list.partitions[*choice]
	return open, nil
}

func requiresConsistency(partitioner sarama.Partitioner, msg *sarama.ProducerMessage) bool {
	if dynamic, ok := partitioner.(sarama.DynamicConsistencyPartitioner); ok {
		return dynamic.MessageRequiresConsistency(msg)
	}
	return partitioner.RequiresConsistency()
}

// routeWaiting follows each lookup, and emits the records that it has settled.
func (t *topic) routeWaiting() {
	if t.lists.all.err == nil {
		t.failures = 0
	} else if t.failures++; t.failures >= breakerFailures {
		t.brokenUntil = time.Now().Add(breakerTime)
	}
	for len(t.waiting) > 0 {
		first := &t.waiting[0]
		open, err := t.choose(first.record.Message.Source, &first.choice, true)
		if err == errNeedsLookup { //nolint:errorlint // never wrapped
			t.startLookup(true)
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

package saramapipe

import (
	"errors"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/eapache/go-resiliency/breaker"
)

const (
	// After breakerFailures failed lookups in a row, a topic's messages fail at
	// once for breakerTime, as in sarama.
	breakerFailures = 3
	breakerTime     = 10 * time.Second
	// growthCheckGap is the least time between two refreshes that were prompted
	// by a partitioner choosing a partition beyond the list.
	growthCheckGap = time.Second
	notChosen      = -1
)

// errNeedsLookup says that a message cannot be placed with the lists at hand.
var errNeedsLookup = errors.New("saramapipe: the topic's partitions are not known yet")

// topic runs one topic's partitioner. Messages that have to wait for the
// client's partition lists are parked, in order, so that no sender and no other
// topic waits with them.
type topic struct {
	producer *Producer
	name     string

	// mu guards the fields below, and keeps the partitioner to one call at a
	// time. The producer's lock may be taken under it.
	mu          sync.Mutex
	partitioner sarama.Partitioner
	lists       *partitionLists // nil until the first lookup ends
	lookup      *partitionLists // the lookup under way, if any
	parked      []parkedRecord
	expiry      *time.Timer

	failures      int
	brokenUntil   time.Time
	growthChecked time.Time
}

type parkedRecord struct {
	record
	accepted time.Time
	choice   int32 // the partitioner's, if it has run
}

func (p *Producer) topic(name string) *topic {
	if t := p.newestTopic.Load(); t != nil && t.name == name {
		return t
	}
	p.topicsMu.RLock()
	t := p.topics[name]
	p.topicsMu.RUnlock()
	if t != nil {
		return t
	}
	p.topicsMu.Lock()
	defer p.topicsMu.Unlock()
	if p.topics[name] == nil {
		p.topics[name] = &topic{producer: p, name: name}
		p.newestTopic.Store(p.topics[name])
	}
	return p.topics[name]
}

// place sets the message's partition, or parks the record and takes charge of it.
func (t *topic) place(r *record, now time.Time) (parked bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Before(t.brokenUntil) {
		return false, breaker.ErrBreakerOpen
	}
	choice := int32(notChosen)
	if len(t.parked) == 0 && t.lists != nil {
		t.freshenLists(now)
		if err := t.choose(r.Message.source, &choice, false); err != errNeedsLookup { //nolint:errorlint // never wrapped
			return false, err
		}
	}
	// Checked under t.mu, which failParked takes after the abort.
	if isClosed(t.producer.aborted) {
		return false, sarama.ErrShuttingDown
	}
	t.parked = append(t.parked, parkedRecord{*r, now, choice})
	if len(t.parked) == 1 {
		t.watchExpiry()
	}
	t.startLookup(choice != notChosen)
	return true, nil
}

// choose runs the partitioner, once for each message, and sets msg.Partition.
// With justLooked, lists that could not be had are an error and no reason to wait.
func (t *topic) choose(msg *sarama.ProducerMessage, choice *int32, justLooked bool) (err error) {
	defer failOnPanic("the Partitioner", &err)
	if t.partitioner == nil {
		t.partitioner = t.producer.settings.sarama.Producer.Partitioner(t.name)
	}
	list := t.lists.writable
	if requiresConsistency(t.partitioner, msg) {
		list = t.lists.all
	}
	count := int32(len(list.partitions))
	switch {
	case count == 0 && !justLooked:
		return errNeedsLookup
	case list.err != nil:
		return list.err
	case count == 0:
		return sarama.ErrLeaderNotAvailable
	}

	if *choice == notChosen {
		chosen, err := t.partitioner.Partition(msg, count)
		if err != nil {
			return err
		}
		if chosen < 0 {
			return sarama.ErrInvalidPartition
		}
		*choice = chosen
	}
	if *choice >= count {
		if time.Since(t.growthChecked) >= growthCheckGap {
			return errNeedsLookup // The partition may have been added since the last refresh.
		}
		return sarama.ErrInvalidPartition
	}
	msg.Partition = list.partitions[*choice]
	return nil
}

func requiresConsistency(partitioner sarama.Partitioner, msg *sarama.ProducerMessage) bool {
	if dynamic, ok := partitioner.(sarama.DynamicConsistencyPartitioner); ok {
		return dynamic.MessageRequiresConsistency(msg)
	}
	return partitioner.RequiresConsistency()
}

// unpark places the parked records with the lists that have just come.
func (t *topic) unpark() {
	if t.lists.all.err == nil {
		t.failures = 0
	} else if t.failures++; t.failures >= breakerFailures {
		t.brokenUntil = time.Now().Add(breakerTime)
	}
	for len(t.parked) > 0 {
		first := &t.parked[0]
		err := t.choose(first.Message.source, &first.choice, true)
		if err == errNeedsLookup { //nolint:errorlint // never wrapped
			t.startLookup(true)
			return
		}
		t.releaseFirst(err)
	}
}

// releaseFirst passes the oldest parked record on, as a failure unless err is nil.
func (t *topic) releaseFirst(err error) {
	first := t.parked[0]
	t.parked[0] = parkedRecord{}
	if t.parked = t.parked[1:]; len(t.parked) == 0 {
		t.parked = nil
		if t.expiry != nil {
			t.expiry.Stop()
		}
	}
	t.producer.enqueue(&first.record, first.accepted, err)
}

func (t *topic) failParked(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.parked) > 0 {
		t.releaseFirst(cause)
	}
}

// watchExpiry holds the parked records to DeliveryTimeout.
func (t *topic) watchExpiry() {
	timeout := t.producer.settings.DeliveryTimeout
	if timeout == 0 || len(t.parked) == 0 {
		return
	}
	t.expiry = time.AfterFunc(timeout-time.Since(t.parked[0].accepted), func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		for len(t.parked) > 0 && time.Since(t.parked[0].accepted) >= timeout {
			t.releaseFirst(ErrDeliveryTimeout)
		}
		t.expiry.Stop()
		t.watchExpiry()
	})
}

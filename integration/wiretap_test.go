package integration_test

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// wiretap records the Produce traffic of a link, and applies faults to it.
type wiretap struct {
	t    *testing.T
	ctx  context.Context
	link *faultnet.Link

	mu       sync.Mutex // guards the fields below, and the faults' own
	recorded []*attempt
	pending  map[exchangeID]*exchange
	faults   []*fault
	requests map[kmsg.Key]int
}

// attempt is one batch in one request.
type attempt struct {
	faultnet.Batch
	broker   string
	conn     int
	version  int16
	checksum uint32 // of the whole batch, header included
	sentAt   time.Time

	// The rest is set by the response, as the faults have left it.
	answered   bool
	code       sarama.KError
	throttle   time.Duration
	answeredAt time.Time
}

// producerEpoch is what a broker keeps sequence numbers under.
type producerEpoch struct {
	producerID int64
	epoch      int16
}

func (a attempt) producerEpoch() producerEpoch { return producerEpoch{a.ProducerID, a.Epoch} }

func (a attempt) isFor(topic *kmsg.ProduceResponseTopic, partition int32) bool {
	return a.Topic == topic.Topic && a.TopicID == topic.TopicID && a.Partition == partition
}

type exchangeID struct {
	conn          int
	correlationID int32
}

// exchange is a request that awaits its response, with the batches that each fault picked.
type exchange struct {
	attempts []*attempt
	picked   map[*fault][]attempt
}

func newWiretap(ctx context.Context, t *testing.T) *wiretap {
	t.Helper()
	w := &wiretap{
		t: t, ctx: ctx, link: faultnet.New(roundTrip),
		pending: map[exchangeID]*exchange{}, requests: map[kmsg.Key]int{},
	}
	t.Cleanup(w.link.Close)
	w.link.OnRequest(w.onRequest)
	w.link.OnAnswer(w.onResponse)
	return w
}

func (w *wiretap) onRequest(request *faultnet.Request) faultnet.Verdict {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests[request.Key]++
	if request.Key != kmsg.Produce {
		return faultnet.Pass()
	}
	x := &exchange{attempts: w.attemptsIn(request), picked: map[*fault][]attempt{}}
	w.recorded = append(w.recorded, x.attempts...)
	w.pending[exchangeID{request.Conn, request.CorrelationID}] = x

	fr := frame{t: w.t, request: request, wire: request.Wire}
	for _, fault := range w.faults {
		if fr.picked = fault.pick(x.attempts); len(fr.picked) > 0 {
			x.picked[fault] = fr.picked
			fault.strikeRequest(&fr)
		}
	}
	return fr.verdict()
}

func (w *wiretap) attemptsIn(request *faultnet.Request) (attempts []*attempt) {
	batches, batchErr := request.Batches()
	body, err := request.Decode()
	if !assert.NoError(w.t, batchErr) || !assert.NoError(w.t, err) {
		return nil
	}
	for _, topic := range body.(*kmsg.ProduceRequest).Topics {
		for _, partition := range topic.Partitions {
			attempts = append(attempts, &attempt{
				Batch: batches[len(attempts)], broker: request.Broker, conn: request.Conn, version: request.Version,
				checksum: crc32.ChecksumIEEE(partition.Records), sentAt: time.Now(),
			})
		}
	}
	return attempts
}

func (w *wiretap) onResponse(answer *faultnet.Answer) faultnet.Verdict {
	w.mu.Lock()
	defer w.mu.Unlock()
	id := exchangeID{answer.Request.Conn, answer.Request.CorrelationID}
	x := w.pending[id]
	if x == nil {
		return faultnet.Pass()
	}
	delete(w.pending, id)

	fr := frame{t: w.t, request: answer.Request, wire: answer.Wire}
	for _, fault := range w.faults {
		if fr.picked = x.picked[fault]; len(fr.picked) > 0 {
			fault.strikeResponse(&fr)
		}
	}
	if fr.edited != nil {
		x.note(fr.edited)
	} else if body, err := answer.Decode(); assert.NoError(w.t, err) {
		x.note(body.(*kmsg.ProduceResponse))
	}
	return fr.verdict()
}

func (x *exchange) note(response *kmsg.ProduceResponse) {
	for _, a := range x.attempts {
		a.answered, a.answeredAt = true, time.Now()
		a.throttle = time.Duration(response.ThrottleMillis) * time.Millisecond
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				if a.isFor(&topic, partition.Partition) {
					a.code = sarama.KError(partition.ErrorCode)
				}
			}
		}
	}
}

// attempts returns the recorded attempts that meet all of the matches, in order.
func (w *wiretap) attempts(matches ...match) (found []attempt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range w.recorded {
		if matchesAll(*a, matches) {
			found = append(found, *a)
		}
	}
	return found
}

// forgetAttempts leaves the set-up out of what a test looks at.
func (w *wiretap) forgetAttempts() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.recorded = nil
}

func (w *wiretap) requestCount(key kmsg.Key) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requests[key]
}

func (w *wiretap) awaitWire(what string, done func() bool) {
	w.t.Helper()
	require.NoError(w.t, w.link.Wait(w.ctx, done), "waiting for %s", what)
}

func (w *wiretap) awaitAttempts(count int, matches ...match) {
	w.t.Helper()
	w.awaitWire("batches on the wire", func() bool { return len(w.attempts(matches...)) >= count })
}

func (w *wiretap) logAttempts() {
	attempts := w.attempts()
	for _, a := range attempts[max(len(attempts)-40, 0):] {
		w.t.Logf("%s conn %d: partition %d, producer %d/%d, sequence %d+%d: answered %t, code %d",
			a.sentAt.Format("05.000"), a.conn, a.Partition, a.ProducerID, a.Epoch, a.BaseSequence, a.Count, a.answered, a.code)
	}
}

// distinct returns the values that a property takes, in order of first appearance.
func distinct[Item any, T comparable](items []Item, property func(Item) T) (values []T) {
	for _, item := range items {
		if value := property(item); !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

func connOf(a attempt) int      { return a.conn }
func brokerOf(a attempt) string { return a.broker }

// match selects attempts. In a list, each sees only what those before it selected.
type match func(attempt) bool

func matchesAll(a attempt, matches []match) bool {
	return !slices.ContainsFunc(matches, func(m match) bool { return !m(a) })
}

func toPartition(partition int32) match {
	return func(a attempt) bool { return a.Partition == partition }
}
func toBroker(address string) match { return func(a attempt) bool { return a.broker == address } }
func answered(a attempt) bool       { return a.answered }

func under(id producerEpoch) match { return func(a attempt) bool { return a.producerEpoch() == id } }
func not(m match) match            { return func(a attempt) bool { return !m(a) } }

func answeredWith(code sarama.KError) match {
	return func(a attempt) bool { return a.answered && a.code == code }
}

// nth, first, after and every count what they see, from 1, so each is good for one use.
func nth(n int) match   { return counting(func(seen int) bool { return seen == n }) }
func first(n int) match { return counting(func(seen int) bool { return seen <= n }) }
func after(n int) match { return counting(func(seen int) bool { return seen > n }) }
func every(n int) match { return counting(func(seen int) bool { return seen%n == 0 }) }

func counting(wanted func(seen int) bool) match {
	seen := 0
	return func(attempt) bool {
		seen++
		return wanted(seen)
	}
}

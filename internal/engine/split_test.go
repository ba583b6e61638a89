package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/internal/testkit/timeline"
)

func TestAnInvalidRecordCostsItsNeighboursOneDrainAndOneResend(t *testing.T) {
	s := newWarmScript(t, bigBatches, retries(0))
	s.append("abc")
	s.sends("abc")
	s.stream("d")
	s.stream("e")
	s.respond(kafkamodel.Response{Code: kafkamodel.InvalidRecord, InvalidRecords: []int{1}})
	s.refuse(outOfOrder, outOfOrder)
	s.append("f")

	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1), batchHeader(0, 3), batchHeader(0, 4), batchHeader(0, 5)}, s.sends("ac d e f"))
	s.ack(1, 3, 4, 5)
	s.reports("b! ac@1 d@3 e@4 f@5")
}

func TestSequencesAreNotRewoundPastAMaybeWrittenBatch(t *testing.T) {
	s := newWarmScript(t, bigBatches)
	s.append("ab")
	s.sends("ab")
	s.stream("c")
	s.respond(kafkamodel.Response{Code: kafkamodel.InvalidRecord, InvalidRecords: []int{0}})
	s.cut()
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 3)}, s.sends("c"))
	s.refuse(outOfOrder)
	s.refresh()
	assert.Equal(t, []engine.BatchHeader{batchHeader(1, 0)}, s.sends("b"))
}

func TestARewindWaitsForTheBatchesBeforeTheRefusedOne(t *testing.T) {
	s := newWarmScript(t)
	s.stream("abc")
	s.refuse(notWritten, kafkamodel.InvalidRecord, outOfOrder)
	s.recover()
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1)}, s.sends("a"))
	s.ack(1)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 2)}, s.sends("c"))
}

func TestABatchIsHalvedIfNoRecordIsNamed(t *testing.T) {
	s := newWarmScript(t, bigBatches, retries(0))
	s.append("abcd")
	s.sends("abcd")
	s.refuse(kafkamodel.InvalidRecord)
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1), batchHeader(0, 3)}, s.sends("ab cd"))
}

func TestOnlyTheNamedInvalidRecordsFail(t *testing.T) {
	s := newWarmScript(t, bigBatches, retries(0))
	s.append("abcd")
	s.sends("abcd")
	s.respond(kafkamodel.Response{Code: kafkamodel.InvalidRecord, InvalidRecords: []int{1, 3, 99}})
	s.reports("bd!")
	assert.Equal(t, []engine.BatchHeader{batchHeader(0, 1)}, s.sends("ac"))
}

func TestAMaybeWrittenBatchIsNotSplit(t *testing.T) {
	s := newWarmScript(t, bigBatches)
	s.append("ab")
	s.sends("ab")
	s.cut()
	s.sends("ab")
	s.refuse(kafkamodel.MessageTooLarge)
	s.reports("ab?")
}

func TestABatchThatMayBeWrittenInPartIsNotSplit(t *testing.T) {
	s := newScript(t, bigBatches, func(o *engine.Options) { o.Sequencing = engine.SequenceNever })
	s.append("ab")
	s.sends("ab")
	response := decode(kafkamodel.Response{Code: kafkamodel.MessageTooLarge})
	response.Atomic = false
	s.OnResponse(s.requests[0], []engine.PartitionResponse{response}, 0, s.now)
	s.collect()
	s.reports("ab?")
}

// lockstep runs a partition against the model one round trip at a time: it sends all that it may, and then gets
// every response.
type lockstep struct {
	*script
	topic   *kafkamodel.Topic
	records []kafkamodel.Record

	roundTrips, bytes, largest int
	failed                     []int // positions in records
}

func newLockstep(t *testing.T, limit int, adjust ...func(*engine.Options)) *lockstep {
	t.Helper()
	s := newScript(t, append(adjust, bigBatches, retries(0))...)
	s.setProducerID()
	return &lockstep{script: s, topic: kafkamodel.NewTopic(kafkamodel.Release{NamesNoInvalidRecords: true}, limit, []int32{0})}
}

// deliver queues records, and runs until each has its result.
func (l *lockstep) deliver(count int, record func(i int) kafkamodel.Record) {
	l.roundTrips, l.bytes, l.largest, l.failed = 0, 0, 0, nil
	for i := range count {
		r := record(i)
		l.records = append(l.records, r)
		l.Append(l.partition, &engine.Record[string]{Message: string(rune(len(l.records) - 1)), Size: r.Size, Timestamp: timeline.Timestamp(l.now)}, l.now)
		l.collect()
	}
	l.conn.SetFlow(fixedWindow(32))
	for ; count > 0; l.roundTrips++ {
		require.Less(l.t, l.roundTrips, 5000, "%v", l.partition)
		var responses []kafkamodel.Response
		for request := l.next(); request != nil; request = l.next() {
			responses, l.requests = append(responses, l.produce(request.Batches[0])), append(l.requests, request)
			l.OnEncoded(request, l.now)
		}
		for _, response := range responses {
			l.respond(response)
			count -= l.tally()
		}
		if l.effects.Refresh {
			l.refresh()
			count -= l.tally()
		}
	}
}

func (l *lockstep) produce(b engine.RequestBatch[string]) kafkamodel.Response {
	batch, size := kafkamodel.Batch{Producer: b.Header.ID, Epoch: b.Header.Epoch, Sequence: b.Header.Sequence}, 0
	for _, id := range word(b.Records) {
		batch.Records, size = append(batch.Records, l.records[id]), size+l.records[id].Size
	}
	l.bytes, l.largest = l.bytes+size, max(l.largest, size)
	return l.topic.Produce(0, 0, batch)
}

func (l *lockstep) tally() (results int) {
	for _, result := range l.effects.Results {
		results += len(result.Records)
		if result.Err != nil {
			for _, id := range word(result.Records) {
				l.failed = append(l.failed, int(id))
			}
		}
	}
	return results
}

func ofSize(size int) func(int) kafkamodel.Record {
	return func(int) kafkamodel.Record { return kafkamodel.Record{Size: size} }
}

func TestATopicsSizeLimitIsLearnedAndForgotten(t *testing.T) {
	for _, limit := range []int{10_000, 100_000, 300_000, 900_000} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			const records, size = 10_000, 1000
			l := newLockstep(t, limit)
			l.deliver(records, ofSize(size))
			assert.Empty(t, l.failed)
			assert.Less(t, float64(l.bytes), 1.2*records*size)
			t.Logf("%.2f times the data, in %d round trips", float64(l.bytes)/(records*size), l.roundTrips)

			l.deliver(records, ofSize(size))
			assert.Equal(t, records*size, l.bytes, "nothing is sent twice")

			l.topic.MaxBatchBytes = 1 << 20
			l.wait(5 * time.Minute)
			l.deliver(records, ofSize(size))
			assert.Greater(t, l.largest, 1_000_000)
		})
	}
}

func TestARunOfBadRecordsFailsInAFewRoundTripsHoweverLong(t *testing.T) {
	const count, limit = 500, 1000
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		record     func(i int) kafkamodel.Record
		roundTrips int
	}{
		"equal":      {ofSize(2 * limit), 6},
		"ascending":  {func(i int) kafkamodel.Record { return kafkamodel.Record{Size: limit + 1 + i} }, 6},
		"descending": {func(i int) kafkamodel.Record { return kafkamodel.Record{Size: limit + count - i} }, 6},
		"random":     {func(int) kafkamodel.Record { return kafkamodel.Record{Size: limit + 1 + random.IntN(limit)} }, 6},
		// The good ones between them are kept, at a round trip for each.
		"every other": {func(i int) kafkamodel.Record { return kafkamodel.Record{Size: 2 + i%2*limit} }, count},
		// Halving takes log2(count) round trips on the way down, and as many on the way up.
		"invalid and not named": {func(int) kafkamodel.Record { return kafkamodel.Record{Size: 1, Invalid: true} }, 22},
	} {
		for _, compressed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, compressed=%t", name, compressed), func(t *testing.T) {
				l := newLockstep(t, limit, func(o *engine.Options) { o.Compressed = compressed })
				l.deliver(count, c.record)
				for id, r := range l.records {
					require.Equal(t, r.Size > limit || r.Invalid, slices.Contains(l.failed, id), "record %d", id)
				}
				assert.LessOrEqual(t, l.roundTrips, c.roundTrips)
				t.Logf("%d round trips", l.roundTrips)
			})
		}
	}
}

// Its size is an upper bound, and the topic may compress it.
func TestARecordIsTriedAlthoughOneOfItsSizeWasRefused(t *testing.T) {
	s := newWarmScript(t)
	s.stream("a")
	s.append("b")
	s.refuse(kafkamodel.MessageTooLarge)
	s.reports("a!")
	s.sends("b")
}

package integration_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests are about the default setup's three retries.

// attemptFailures each spoil one attempt of the batches that they match.
var attemptFailures = map[string]struct {
	inject       func(*fixture, ...match)
	maybeWritten bool
}{
	"NOT_LEADER_OR_FOLLOWER": {func(f *fixture, m ...match) { f.refuse(sarama.ErrNotLeaderForPartition, m...) }, true}, // Kafka also says it after an append.
	"NOT_ENOUGH_REPLICAS":    {func(f *fixture, m ...match) { f.refuse(sarama.ErrNotEnoughReplicas, m...) }, false},
	"request lost":           {func(f *fixture, m ...match) { f.onRequests(cut, m...) }, true},
	"response lost":          {func(f *fixture, m ...match) { f.onResponses(cut, m...) }, true},
}

func TestThreeRetriesMendThreeFailuresInMidWindow(t *testing.T) {
	t.Parallel()
	for name, failure := range attemptFailures {
		for acksName, acks := range acksSettings {
			parallel(t, name+","+acksName, func(t *testing.T) {
				f := newLightFixture(t, 1).with(writeOnly)
				f.Conf.Producer.RequiredAcks = acks
				f.startWithWindow(window)
				second := secondBatch()
				failure.inject(f, second, first(defaultRetries))

				f.succeed(f.send(0, 2*window)...)
				f.checkResentUnchanged()
				assert.Len(t, f.attempts(second), 1+defaultRetries)
			})
		}
	}
}

func TestFourthFailedAttemptFailsTheRecord(t *testing.T) {
	t.Parallel()
	for name, failure := range attemptFailures {
		parallel(t, name, func(t *testing.T) {
			f := newLightFixture(t, 1).with(writeOnly)
			f.startWarm(1)
			failure.inject(f, first(1+defaultRetries))

			if failure.maybeWritten {
				f.failMaybeWritten(nil, f.send(0, 1)...)
			} else {
				f.failUnwritten(nil, f.send(0, 1)...)
			}
			assert.Len(t, f.attempts(), 1+defaultRetries)
			f.succeed(f.send(0, window)...)
		})
	}
}

// The batches behind it draw OUT_OF_ORDER_SEQUENCE_NUMBER, which costs them no retry.
func TestRecordThatRunsOutOfRetriesInMidWindowTakesOnlyItsQueueAlong(t *testing.T) {
	t.Parallel()
	f := newLightFixture(t, 1)
	f.startWithWindow(window)
	f.refuse(sarama.ErrNotEnoughReplicas, secondBatch(), first(1+defaultRetries))

	deliveries := f.sendBehindFullWindow(window)
	f.succeed(deliveries[0])
	f.failUnwritten(sarama.ErrNotEnoughReplicas, deliveries[1:]...)
	f.succeed(f.send(0, window)...)
}

// Records may run out of retries here. The audit holds every result to its word.
func TestResultsStayTrueWhenCutsOutlastTheRetries(t *testing.T) {
	t.Parallel()
	for name, acks := range acksSettings {
		parallel(t, name, func(t *testing.T) {
			f := newFixture(t, 6)
			f.Conf.Producer.RequiredAcks, f.Conf.Producer.Flush.MaxMessages = acks, 10
			f.startWarm(6)

			cuts := []*fault{f.onRequests(cut, every(7)), f.onResponses(cut, every(5))}
			failed := 0
			for failed == 0 || cuts[0].strikes.Load() == 0 || cuts[1].strikes.Load() == 0 {
				for _, d := range f.spread(6, 600) {
					if f.result(d) != nil {
						failed++
					}
				}
			}
			for _, c := range cuts {
				c.lift()
			}
			f.succeed(f.spread(6, 600)...)
		})
	}
}

// The first records do not wait for the producer to be ready, as they do in other tests.
func TestFirstRecordsAreResentWithoutDuplicates(t *testing.T) {
	t.Parallel()
	const producerIDWait = time.Second
	f := newLightFixture(t, 1)
	f.onResponses(cut, first(1))
	began := time.Now()
	f.Start(f.Cluster.Addrs()...)

	f.succeed(f.send(0, 100)...)
	if earliest := f.attempts()[0]; earliest.ProducerID < 0 {
		require.GreaterOrEqual(t, earliest.sentAt.Sub(began), producerIDWait, "sent without sequences")
		f.Allow.AllowDuplicates = true
	}
}

// secondBatch selects every attempt of the batch that follows the first one that it sees.
func secondBatch() match {
	sequence := int32(-1)
	return func(a attempt) bool {
		if sequence < 0 {
			sequence = a.BaseSequence + a.Count
		}
		return a.BaseSequence == sequence
	}
}

package integration_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// keepBacklogUntil keeps more batches queued than the windows can take.
func (f *fixture) keepBacklogUntil(partitions int32, what string, done func() bool) {
	f.T.Helper()
	const perRound = 40
	earlier := f.spread(partitions, 4*perRound)
	f.Poll(what, func() bool {
		earlier = append(earlier, f.spread(partitions, perRound)...)
		f.succeed(earlier[:perRound]...)
		earlier = earlier[perRound:]
		return done()
	})
	f.succeed(earlier...)
}

func (f *fixture) connectionsUsed() int { return len(distinct(f.attempts(), connOf)) }

func TestABacklogSpreadsOverMoreConnectionsInOrder(t *testing.T) {
	t.Parallel()
	eachSetup(t, func(t *testing.T, s setup) {
		const partitions = 4
		f := newFixtureOn(t, shared, kafkatest.Topic{Partitions: partitions}).with(s)
		leader := f.leader(0)
		f.place(leader, leader, leader, leader)
		f.oneRecordPerRequest(2)
		f.Pipe.Connections = 0
		f.start()

		f.keepBacklogUntil(partitions, "a connection for each partition", func() bool { return f.connectionsUsed() >= partitions })
		lost := f.onResponses(cut, nth(3))
		f.succeed(f.spread(partitions, 40)...)
		lost.await(1)
	})
}

func TestOneRelaxedPartitionUsesSeveralConnections(t *testing.T) {
	t.Parallel()
	for name, connections := range map[string]int{"adaptive": 0, "fixed": 3} {
		parallel(t, name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.oneRecordPerRequest(2)
			f.Pipe.Ordering, f.Pipe.Connections = saramapipe.Relaxed, connections
			f.Allow.AllowReordering, f.Allow.AllowDuplicates = true, true
			f.start()

			f.keepBacklogUntil(1, "three connections", func() bool { return f.connectionsUsed() >= 3 })
			f.onResponses(cut, nth(3))
			f.succeed(f.send(0, 40)...)
			require.Equal(t, []producerEpoch{{-1, -1}}, distinct(f.attempts(), attempt.producerEpoch))
			assert.Positive(t, f.Producer.Stats().Retries)
		})
	}
}

package integration_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// deepWindow is far more batches than a broker recognises when they are resent.
const deepWindow = 20

func TestDeepWindowSurvivesLosingAllItsResponses(t *testing.T) {
	t.Parallel()
	for written := range deepWindow + 1 {
		parallelSetups(t, fmt.Sprintf("written=%d", written), func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s)
			f.startWithWindow(deepWindow)
			deliveries := f.loseWindow(written)
			f.link.Cut()

			f.succeed(deliveries...)
			f.checkResentUnchanged()
		})
	}
}

func TestWithoutReadingFiveBatchesSurviveLosingAllTheirResponses(t *testing.T) {
	t.Parallel()
	for written := range window + 1 {
		parallelSetups(t, fmt.Sprintf("written=%d", written), func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s).with(writeOnly)
			f.startWithWindow(window)
			deliveries := f.loseWindow(written)
			f.link.Cut()

			f.succeed(deliveries...)
			f.checkResentUnchanged()
			assert.Zero(t, f.requestCount(kmsg.Fetch))
		})
	}
}

func TestOffsetsAreExactAfterASecondWriter(t *testing.T) {
	t.Parallel()
	for _, written := range []int{3, 12, deepWindow} {
		parallelSetups(t, fmt.Sprintf("written=%d", written), func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s)
			f.startWithWindow(deepWindow)
			f.writeAsAnother()
			deliveries := f.loseWindow(written)
			f.writeAsAnother()
			f.link.Cut()

			f.succeed(deliveries...)
			f.checkResentUnchanged()
			for _, d := range deliveries {
				assert.Positive(t, d.msg.Offset) // The audit compares it with the log.
			}
		})
	}
}

// A restarted broker recognises only a producer's latest batch.
func TestRestartAfterLostResponsesAddsNoDuplicate(t *testing.T) {
	t.Parallel()
	needsOwnKafka(t)
	harness.Needs(t, harness.Restarts)
	cluster, err := harness.StartCluster(1)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	node := cluster.Nodes()[0]

	for name, stop := range map[string]func() error{
		"stopped": func() error { return node.Stop(t.Context()) },
		"killed":  node.Kill,
	} {
		t.Run(name, func(t *testing.T) {
			// One restart serves several producers, whose numbers of written batches lie
			// around what a broker recognises before it and after it.
			producers := map[*fixture][]*delivery{}
			var topics []string
			add := func(s setup, counts ...int) {
				for _, written := range counts {
					f := newFixtureOn(t, cluster, kafkatest.Topic{}).with(s)
					f.startWithWindow(deepWindow)
					producers[f] = f.loseWindow(written)
					topics = append(topics, f.Topic)
				}
			}
			add(patient, 0, 1, 2, 5, 6, deepWindow-1, deepWindow)
			add(defaults, 6) // last, since its requests expire
			require.NoError(t, stop())
			require.NoError(t, node.Start(t.Context()))
			require.NoError(t, cluster.WaitInSync(t.Context(), topics...))

			for f, deliveries := range producers {
				if f.Conf.Producer.Retry.Max == defaultRetries { // which a restart may well outlast
					f.succeedOrFailMaybeWritten(deliveries...)
					f.succeed(f.send(0, 1)...)
					continue
				}
				f.succeed(deliveries...)
				f.succeed(f.send(0, 1)...)
				f.checkResentUnchanged()
			}
		})
	}
}

// The link shifts the sequences, so that the broker sees them wrap in mid-window.
func TestRecoveryHoldsWhereTheBrokersSequenceWraps(t *testing.T) {
	t.Parallel()
	harness.Needs(t, harness.AnyFirstSequence)
	eachSetup(t, func(t *testing.T, s setup) {
		harness.NeedsKafka(t)
		f := newLightFixture(t, 2).with(s).with(writeOnly) // The log has other sequences than were sent.
		f.move(1, f.leader(0))                             // Partition 0 opens the connection's window.
		f.writeAsAnotherTo(1)                              // An empty partition may insist on sequence 0.
		f.onRequests(shiftSequences(math.MaxInt32-window/2), toPartition(1))
		f.oneRecordPerRequest(window)
		f.start()
		f.succeed(f.send(1, 1)...)
		f.openWindow()

		lost := f.onResponses(drop)
		deliveries := f.send(1, window)
		lost.await(window)
		lost.lift()
		f.link.Cut()

		f.succeed(deliveries...)
		f.checkResentUnchanged()
		assert.NotEqual(t, int64(-1), deliveries[0].msg.Offset)
	})
}

func shiftSequences(by uint32) effect {
	const checksumAt, checkedFrom, sequenceAt = 17, 21, 53
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	return func(fr *frame) {
		fr.editBatches(func(partition *kmsg.ProduceRequestTopicPartition) {
			batch := partition.Records
			binary.BigEndian.PutUint32(batch[sequenceAt:], (binary.BigEndian.Uint32(batch[sequenceAt:])+by)&math.MaxInt32)
			binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[checkedFrom:], castagnoli))
		})
	}
}

func TestRefusedBatchIsResentUnchangedWhileMoreArrive(t *testing.T) {
	t.Parallel()
	for refused := 1; refused <= window; refused++ {
		parallelSetups(t, fmt.Sprintf("batch=%d", refused), func(t *testing.T, s setup) {
			f := newFixture(t, 1).with(s)
			f.startWithWindow(window)
			f.refuse(sarama.ErrNotLeaderForPartition, nth(refused))

			f.succeed(f.sendBehindFullWindow(20)...)
			f.checkResentUnchanged()
			sequences := distinct(f.attempts(), func(a attempt) int32 { return a.BaseSequence })
			require.Len(t, sequences, window+20)
			for i, sequence := range sequences {
				assert.Equal(t, sequences[0]+int32(i), sequence)
			}
		})
	}
}

// loseWindow sends a full window. The broker gets the first requests, as many as
// written, and the producer gets no response. Later requests pass.
func (f *fixture) loseWindow(written int) []*delivery {
	f.T.Helper()
	depth := f.Pipe.MaxInFlight
	if written > 0 {
		f.onResponses(drop, first(written))
	}
	if written < depth {
		f.onRequests(drop, first(depth), after(written))
	}
	deliveries := f.send(0, depth)
	f.awaitAttempts(depth)
	f.awaitAttempts(written, answered)
	return deliveries
}

// sendBehindFullWindow sends a window and more to partition 0, and sees that no
// response arrives before the whole window has left.
func (f *fixture) sendBehindFullWindow(more int) []*delivery {
	f.T.Helper()
	held := f.holdResponses(first(1))
	deliveries := f.send(0, f.Pipe.MaxInFlight+more)
	f.awaitAttempts(f.Pipe.MaxInFlight)
	held.lift()
	return deliveries
}

// checkResentUnchanged expects resends or reads, under one producer ID and epoch, and each resend identical to its first attempt.
func (f *fixture) checkResentUnchanged() {
	f.T.Helper()
	type place struct{ partition, sequence int32 }
	checksums := map[place]uint32{}
	attempts := f.attempts()
	for _, a := range attempts {
		at := place{a.Partition, a.BaseSequence}
		if earlier, resent := checksums[at]; resent {
			assert.Equal(f.T, earlier, a.checksum, "the batch at %+v changed", at)
		}
		checksums[at] = a.checksum
	}
	assert.Greater(f.T, len(attempts)+f.requestCount(kmsg.ListOffsets), len(checksums), "nothing was resent or looked for")
	assert.Len(f.T, distinct(attempts, attempt.producerEpoch), 1)
	assert.Zero(f.T, f.Producer.Stats().EpochBumps)
}

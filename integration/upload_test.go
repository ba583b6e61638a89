package integration_test

import (
	"fmt"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// enoughReleases takes the spares through their trial.
const enoughReleases = 8

// behindWindow replaces the fixture's link, whose wiretap would keep unfinished requests from the broker.
func (f *fixture) behindWindow() *harness.Bulk {
	f.link = f.UseWindow()
	return f.NewBulk()
}

func TestABacklogIsUploadedEarlyAndWrittenInOrder(t *testing.T) {
	t.Parallel()
	for name, adjust := range map[string]func(*fixture){
		"adaptive":         func(*fixture) {},
		"five connections": func(f *fixture) { f.Pipe.Connections = 5 },
		"unnumbered":       func(f *fixture) { f.Pipe.DisableSequencing = true },
	} {
		parallel(t, name, func(t *testing.T) {
			f := newLightFixture(t, 1)
			bulk := f.behindWindow()
			adjust(f)
			f.start()
			bulk.KeepUntilReleased(enoughReleases)
			bulk.Finish()
			stats := f.Producer.Stats()
			assert.Zero(t, stats.Retries)
			if f.Pipe.Connections > 0 {
				assert.LessOrEqual(t, len(stats.Connections), f.Pipe.Connections)
			}
		})
	}
}

func TestUploadsSurviveCutsAndALeaderMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 1).with(patient)
	bulk := f.behindWindow()
	f.start()
	for range 2 {
		bulk.KeepUntilReleased(enoughReleases)
		before := f.Producer.Stats()
		f.link.Cut()
		bulk.KeepUntilReleased(enoughReleases)
		after := f.Producer.Stats()
		assert.Greater(t, after.UploadsTakenBack, before.UploadsTakenBack)
		assert.LessOrEqual(t, after.Retries-before.Retries, int64(3), "only what was in flight is sent again")
	}

	before := f.Producer.Stats().UploadsTakenBack
	f.moveOn(0)
	bulk.KeepUntil("the old leader's uploads to be taken back", func() bool { return f.Producer.Stats().UploadsTakenBack > before })
	bulk.KeepUntilReleased(enoughReleases)
	bulk.Finish()
}

// The audit shows that the broker wrote nothing of what failed as not written.
func TestShutdownTakesUploadsBackFreeOfDoubt(t *testing.T) {
	t.Parallel()
	f := newLightFixture(t, 1)
	bulk := f.behindWindow()
	f.start()
	bulk.KeepUntilReleased(3 * enoughReleases)
	require.Error(t, f.Producer.Shutdown(harness.Canceled()))
	require.NoError(t, f.Producer.Shutdown(f.Ctx))

	stats := f.Producer.Stats()
	assert.ErrorIs(t, bulk.Err(), sarama.ErrShuttingDown)
	assert.Positive(t, stats.UploadsTakenBack)
	assert.LessOrEqual(t, stats.Unknown, int64(harness.BulkBatch), "at most the batch that was released")
}

func TestUploadsInTransactions(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, 1, func(_ *testing.T, f *txnFixture) {
		f.behindWindow()
		f.start()
		writeUntilReleased := func() {
			want := f.Producer.Stats().UploadsReleased + enoughReleases
			f.Poll("uploads to be released", func() bool {
				for f.Producer.Stats().BufferedMessages < harness.BulkBacklog {
					f.writeMessage(f.BulkMessage())
				}
				return f.Producer.Stats().UploadsReleased >= want
			})
		}
		f.begin()
		writeUntilReleased()
		f.abort()
		f.begin()
		writeUntilReleased()
		f.commit()
	})
}

// A reset is sent only once, so a link that drops it would leave the uploads on the broker. Without
// sequences, the audit would find a batch twice if the bytes that follow the close completed it.
func TestUploadsAreTakenBackWithoutAReset(t *testing.T) {
	t.Parallel()
	f := newLightFixture(t, 1)
	bulk := f.behindWindow()
	f.Pipe.DisableSequencing = true
	f.start()
	bulk.KeepUntilReleased(1)
	resume := f.link.Stall()
	bulk.KeepUntil("uploads to be taken back", func() bool { return f.Producer.Stats().UploadsTakenBack > 0 })
	f.link.Set(faultnet.Conditions{})
	resume()
	bulk.Finish()
	assert.Zero(t, f.Producer.Stats().Retries)
	f.Finish()
	assert.Zero(t, f.link.Stats().Resets)
}

// Four unfinished requests use up this broker's memory for requests, and then it reads no other.
func TestABacklogOnABrokerWithLittleMemory(t *testing.T) {
	t.Parallel()
	needsOwnKafka(t)
	limit := fmt.Sprint(3 * harness.BulkBatchBytes)
	cluster, err := kafkatest.StartReal(t.Context(), kafkatest.RealOptions{
		Version: harness.KafkaVersion(), Properties: map[string]string{"queued.max.request.bytes": limit, "socket.request.max.bytes": limit},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })

	// The bulk producer's link is dead for as long as the other client waits, so that whatever
	// it has left on the broker stays there, and no timer can come to the rescue.
	t.Run("by default another client is served wherever the link dies", func(t *testing.T) {
		const batches = 10 // Uploads would begin within four.
		other := newFixtureOn(t, cluster, kafkatest.Topic{})
		other.Conf.Producer.Retry.Max = 0
		other.startWarm(1)
		f := newFixtureOn(t, cluster, kafkatest.Topic{})
		bulk := f.behindWindow()
		f.Pipe.EarlyUploads = false
		f.start()
		bulk.KeepUntil("the backlog to move", func() bool {
			defer f.link.Stall()()
			other.succeed(other.send(0, 1)...)
			return f.link.Stats().ProduceAnswers >= batches
		})
		f.link.Set(faultnet.Conditions{})
		bulk.Finish()
		stats := f.link.Stats()
		assert.Equal(t, stats.Produces, stats.ProduceAnswers, "each request that was begun was finished")
		assert.Len(t, f.Producer.Stats().Connections, 1)
	})

	t.Run("uploads make way for the request that they wait for", func(t *testing.T) {
		f := newFixtureOn(t, cluster, kafkatest.Topic{})
		f.Conf.Producer.Retry.Max = 0
		bulk := f.behindWindow()
		f.start()
		bulk.KeepUntil("uploads to be taken back", func() bool { return f.Producer.Stats().UploadsTakenBack > 0 })
		f.link.Set(faultnet.Conditions{})
		bulk.Finish()
		assert.Zero(t, f.Producer.Stats().Retries)
	})
}

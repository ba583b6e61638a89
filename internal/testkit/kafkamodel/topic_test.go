package kafkamodel

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func single(epoch int16, sequence int32) Batch {
	return Batch{Producer: 7, Epoch: epoch, Sequence: sequence, Records: make([]Record, 1)}
}

// written returns a topic whose one partition, on broker 0, holds sequences 0 to count-1.
func written(t *testing.T, count int32) *Topic {
	t.Helper()
	topic := NewTopic(Release{}, math.MaxInt, []int32{0})
	for sequence := range count {
		require.Equal(t, None, topic.Produce(0, 0, single(1, sequence)).Code)
	}
	return topic
}

func TestTwelveResendsDrawSevenRefusalsAndFiveOriginalOffsets(t *testing.T) {
	topic := written(t, 12)
	var offsets []int64
	for sequence := range int32(13) {
		offsets = append(offsets, topic.Produce(0, 0, single(1, sequence)).Offset)
	}
	assert.Equal(t, []int64{-1, -1, -1, -1, -1, -1, -1, 7, 8, 9, 10, 11, 12}, offsets)
}

func TestSequenceChecks(t *testing.T) {
	for name, c := range map[string]struct {
		before func(*Log)
		batch  Batch
		want   Code
	}{
		"a gap":                            {batch: single(1, 4), want: OutOfOrderSequenceNumber},
		"a lower epoch":                    {batch: single(0, 3), want: InvalidProducerEpoch},
		"a higher epoch from 0":            {batch: single(2, 0), want: None},
		"a higher epoch from elsewhere":    {batch: single(2, 3), want: OutOfOrderSequenceNumber},
		"the last batch after a restart":   {before: (*Log).ReloadSnapshot, batch: single(1, 2), want: None},
		"an earlier batch after a restart": {before: (*Log).ReloadSnapshot, batch: single(1, 1), want: OutOfOrderSequenceNumber},
		"any sequence without state":       {before: (*Log).ExpireAll, batch: single(1, 99), want: None},
	} {
		t.Run(name, func(t *testing.T) {
			topic := written(t, 3)
			if c.before != nil {
				c.before(topic.Partitions[0].Log)
			}
			assert.Equal(t, c.want, topic.Produce(0, 0, c.batch).Code)
		})
	}
}

func TestOldReleasesRefuseAnUnknownProducer(t *testing.T) {
	topic := NewTopic(Release{RejectsUnknownProducers: true}, math.MaxInt, []int32{0})
	assert.Equal(t, UnknownProducerID, topic.Produce(0, 0, single(0, 1)).Code)
	assert.Equal(t, None, topic.Produce(0, 0, single(0, 0)).Code)
}

func TestSequencesWrapInsideABatch(t *testing.T) {
	topic := written(t, 0)
	topic.Produce(0, 0, Batch{Producer: 7, Sequence: math.MaxInt32 - 2, Records: make([]Record, 5)})
	assert.Equal(t, int64(5), topic.Produce(0, 0, single(0, 2)).Offset)
}

func TestAnElectionLosesOnlyWhatIsUncommitted(t *testing.T) {
	topic := written(t, 1)
	require.Equal(t, None, topic.AwaitReplicas(topic.Produce(0, 0, single(1, 1))).Code)
	waiting := topic.Produce(0, 0, single(1, 2))

	assert.Len(t, topic.Partitions[0].Elect(1, 10), 1)
	response := topic.AwaitReplicas(waiting)
	assert.Equal(t, NotLeaderOrFollower, response.Code)
	assert.Equal(t, &Hint{Leader: 1, LeaderEpoch: 1}, response.Hint)
}

func TestAZombieAppendsButCannotCommit(t *testing.T) {
	topic := written(t, 1)
	topic.Partitions[0].ElectUnnoticed(1, 0)

	accepted := topic.Produce(0, 0, single(1, 1))
	assert.Equal(t, None, accepted.Code)
	assert.Equal(t, RequestTimedOut, topic.AwaitReplicas(accepted).Code)
	assert.Len(t, topic.Partitions[0].Log.Entries(), 1)
}

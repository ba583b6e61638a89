package integration_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

func TestStickyKeepsToTheLeadersInItsRack(t *testing.T) {
	t.Parallel()
	needsOwnKafka(t)
	const partitions = 6
	brokers := threeBrokers(t)
	home, away := brokers[0].ID, brokers[1].ID
	f := newFixture(t, partitions).with(patient)
	f.Conf.RackID = fmt.Sprint("rack-", home)
	f.Conf.Producer.Partitioner = saramapipe.Sticky{PreferRack: true}.NewPartitioner
	var local []int32
	for partition := range int32(partitions) {
		if f.leader(partition).ID == home {
			local = append(local, partition)
		}
	}
	require.Len(t, local, 2)
	used := func() []int32 {
		seen := map[int32]bool{}
		for range 30 {
			d := f.produce(f.Message(0))
			f.succeed(d)
			seen[d.msg.Partition] = true
		}
		return slices.Sorted(maps.Keys(seen))
	}

	f.start()
	assert.Equal(t, local, used())

	require.NoError(t, f.Cluster.MoveLeader(f.Ctx, f.Topic, local[0], away))
	f.Poll("the partition that left the rack to be passed over", func() bool { return slices.Equal(local[1:], used()) })

	require.NoError(t, f.Cluster.MoveLeader(f.Ctx, f.Topic, local[1], away))
	f.Poll("all partitions to be used", func() bool { return len(used()) == partitions })
}

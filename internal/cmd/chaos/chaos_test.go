package main

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/faultnet"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

// firstDecks returns each track's first deal of its kinds.
func firstDecks(seed uint64) (faults []fault) {
	for _, track := range tracks {
		want := len(faults) + len(track.kinds)
		for f := range track.faults(rand.New(rand.NewPCG(seed, 0))) {
			if faults = append(faults, f); len(faults) == want {
				break
			}
		}
	}
	return faults
}

func TestScheduleIsSeededAndStartsWithEveryKind(t *testing.T) {
	faults := firstDecks(1)
	assert.Equal(t, faults, firstDecks(1))
	assert.NotEqual(t, faults, firstDecks(2))
	var kinds []faultKind
	for _, f := range faults {
		kinds = append(kinds, f.kind)
	}
	assert.ElementsMatch(t, faultKinds, kinds)
}

func TestRunLastsUntilEveryKindHasOccurred(t *testing.T) {
	p := newProgress(10, 1)
	p.sent(10)
	for _, kind := range faultKinds {
		require.NoError(t, p.enough.Err())
		p.inflicted(kind, "", time.Now())
	}
	assert.Error(t, p.enough.Err())
}

func TestFailingRecordsIsNoWayToPass(t *testing.T) {
	assert.NoError(t, result{audit: audit.Report{Records: 100, Succeeded: 99, Failed: 1}}.err())
	assert.ErrorContains(t, result{audit: audit.Report{Records: 100, Succeeded: 10, Failed: 90}}.err(), "too few")
	assert.ErrorIs(t, result{audit: audit.Report{Records: 100, Succeeded: 100}, clientErr: errStuck}.err(), errStuck)
}

func TestARunWithoutUploadsIsNoWayToPass(t *testing.T) {
	clean := audit.Report{Records: 100, Succeeded: 100}
	assert.NoError(t, result{audit: clean, bulk: &bulkResult{clean, 50, 5}}.err())
	assert.ErrorContains(t, result{audit: clean, bulk: &bulkResult{clean, 50, 0}}.err(), "too few")
	assert.ErrorContains(t, result{audit: clean, bulk: &bulkResult{audit.Report{Records: 100}, 50, 5}}.err(), "bulk: only 0")
}

func TestEachClientKeepsItsBooks(t *testing.T) {
	cluster, err := kafkatest.StartEmbedded(1)
	require.NoError(t, err)
	defer func() { assert.NoError(t, cluster.Close()) }()

	for name, newClient := range clients {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			topic, err := cluster.CreateTopic(ctx, kafkatest.Topic{Partitions: 3})
			require.NoError(t, err)
			link := faultnet.New(0)
			defer link.Close()
			books := newBooks()
			producer, err := newClient(cluster.Addrs(), link, books)
			require.NoError(t, err)
			defer producer.abort()

			for range 50 {
				require.NoError(t, producer.send(ctx, topic, []byte("value")))
			}
			require.NoError(t, producer.drain(ctx))
			report, err := books.ledger.Verify(ctx, cluster.Addrs(), audit.Options{})
			require.NoError(t, err)
			assert.Equal(t, audit.Report{Records: 50, Stored: 50, Succeeded: 50}, report)
		})
	}
}

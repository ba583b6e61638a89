package main

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// firstDecks returns each track's first deal of its kinds.
func firstDecks(seed uint64) (faults []fault) {
	for _, track := range tracksFor(true) {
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
	assert.ElementsMatch(t, []faultKind{kill, restart, pause, election, lag, cut, silence, expiry}, kinds)
}

func TestRunLastsUntilEveryKindHasOccurred(t *testing.T) {
	kinds := kindsOf(tracksFor(true))
	p := newProgress(10, 1, len(kinds))
	p.sent(10)
	for _, kind := range kinds {
		require.NoError(t, p.enough.Err())
		p.inflicted(kind, "", time.Now())
	}
	assert.Error(t, p.enough.Err())
}

// cleanResult has a stream and a backlog of each principal.
func cleanResult() (r result) {
	for _, j := range []job{stream("saramapipe"), bulk} {
		for _, p := range principals {
			stats := &saramapipe.Stats{UploadsReleased: 50, UploadsTakenBack: 5}
			if p.reads {
				stats.Topics = []saramapipe.TopicStats{{ReadBack: saramapipe.ReadBackAvailable}}
			}
			report := audit.Report{Records: 100, Stored: 99, Succeeded: 99, Failed: 1, Violations: audit.Violations{Foreign: 99}}
			r.producers = append(r.producers, producerResult{principal: p, job: j, audit: report, stats: stats})
		}
	}
	return r
}

func TestARunThatShowsNothingIsNoWayToPass(t *testing.T) {
	require.NoError(t, cleanResult().err())
	for want, spoil := range map[string]func([]producerResult){
		"stream, write-only: only 10 of 100":       func(p []producerResult) { p[1].audit.Succeeded = 10 },
		"bulk, read-write: audit failed":           func(p []producerResult) { p[2].audit.Examples = []string{"lost"} },
		errStuck.Error():                           func(p []producerResult) { p[0].clientErr = errStuck },
		"50 uploads were released and 0":           func(p []producerResult) { p[3].stats.UploadsTakenBack = 0 },
		"stream, read-write: read-back does not":   func(p []producerResult) { p[0].stats.Topics = nil },
		"1 of the user's requests were denied":     func(p []producerResult) { p[1].denials = []string{"Fetch"} },
		"bulk: 2 records in the log are no produc": func(p []producerResult) { p[2].audit.Foreign += 2 },
	} {
		r := cleanResult()
		spoil(r.producers)
		assert.ErrorContains(t, r.err(), want)
	}
}

func TestEachClientKeepsItsBooks(t *testing.T) {
	const user = "alice"
	cluster, err := kafkatest.StartEmbedded(1, kfake.EnableSASL(), kfake.Superuser("PLAIN", user, kafkatest.Password),
		kfake.SeedTopics(3, slices.Collect(maps.Keys(clients))...))
	require.NoError(t, err)
	defer func() { assert.NoError(t, cluster.Close()) }()

	for name, newClient := range clients {
		t.Run(name, func(t *testing.T) {
			ctx, topic := t.Context(), name
			link := faultnet.New(0)
			defer link.Close()
			books := newBooks()
			producer, err := newClient(access{cluster.Addrs(), link, principal{user: user, reads: true}}, books)
			require.NoError(t, err)
			defer producer.abort()

			for range 50 {
				require.NoError(t, producer.send(ctx, topic, []byte("value")))
			}
			require.NoError(t, producer.drain(ctx))
			login := kgo.SASL(plain.Auth{User: user, Pass: kafkatest.Password}.AsMechanism())
			report, err := books.ledger.Verify(ctx, cluster.Addrs(), audit.Options{Limits: audit.WithReadBack}, login)
			require.NoError(t, err)
			assert.Equal(t, audit.Report{Records: 50, Stored: 50, Succeeded: 50}, report)
		})
	}
}

package plan

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

func TestRowsAreWellFormed(t *testing.T) {
	names, finished := map[string]bool{}, map[Broker]bool{}
	rows := Rows()
	for i, row := range rows {
		assert.False(t, names[row.Name], "%s is taken", row.Name)
		names[row.Name] = true
		assert.Equal(t, job.Saramapipe, row.Clients[0].Library, "%s: verdicts are about the first client", row.Name)
		if i > 0 && row.Broker != rows[i-1].Broker {
			finished[rows[i-1].Broker] = true
		}
		assert.False(t, finished[row.Broker], "%s would start its broker again", row.Name)
	}
}

func TestTurnsRotate(t *testing.T) {
	assert.Equal(t, []int{0, 1, 2, 1, 2, 0, 2, 0, 1}, Row{Clients: make([]Client, 3), Runs: 3}.Turns())
}

func TestSelection(t *testing.T) {
	all := Rows()
	for _, row := range (Selection{}).Apply(all) {
		assert.False(t, row.Optional, row.Name)
	}

	chosen := Selection{
		Rows: regexp.MustCompile("^slow-broker-1p$"), Clients: regexp.MustCompile("^sarama(pipe)?$"),
		Runs: 1, Length: time.Second, WarmUp: ms,
	}.Apply(all)
	require.Len(t, chosen, 1)
	assert.Equal(t, []Client{Ours, Sarama}, chosen[0].Clients)
	assert.Equal(t, []int{0, 1}, chosen[0].Turns())
	assert.Equal(t, job.Load{Partitions: 1, Size: 200, Rate: 5000, WarmUp: ms, Phases: []time.Duration{time.Second}}, chosen[0].LoadFor(Ours))
	assert.Equal(t, Rows(), all, "the plan itself is unchanged")

	assert.Empty(t, Selection{Clients: regexp.MustCompile("nobody")}.Apply(all))
}

func TestBaselineRunsBesideOurClientWithTheSameJob(t *testing.T) {
	chosen := Selection{Rows: regexp.MustCompile("^packets-12p$"), Clients: regexp.MustCompile("^sarama(pipe)?$"), Baseline: "old"}.Apply(Rows())
	require.Len(t, chosen, 1)
	old := Client{"saramapipe@old", job.Settings{Library: job.Saramapipe, Baseline: true}}
	assert.Equal(t, []Client{Ours, old, Sarama}, chosen[0].Clients)
	assert.Equal(t, chosen[0].LoadFor(Ours), chosen[0].LoadFor(old))
}

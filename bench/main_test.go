package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

func TestMiscount(t *testing.T) {
	drained, abandoned := job.Outcome{Sent: 10, Acked: 10}, job.Outcome{Sent: 10, Acked: 7}
	assert.Empty(t, miscount(job.Load{}, drained, 10))
	assert.Empty(t, miscount(job.Load{}, abandoned, 8))
	assert.Equal(t, "the broker has 9 records, but 10 were sent and 10 acknowledged", miscount(job.Load{}, drained, 9))
	assert.NotEmpty(t, miscount(job.Load{}, drained, 11))
	assert.NotEmpty(t, miscount(job.Load{}, abandoned, 6))

	twoTransactions := job.Load{Partitions: 3, Group: 5, Transactional: true}
	for logged, sound := range map[int64]bool{12: false, 13: true, 16: true, 17: false} {
		assert.Equal(t, sound, miscount(twoTransactions, drained, logged) == "", logged)
	}
}

func TestOnlyPlannedRunsAreSavedUnasked(t *testing.T) {
	for want, commandLines := range map[string][][]string{
		defaultResults: {{}, {"-rows", "bulk"}},
		"":             {{"-clients", "sarama"}, {"-runs", "1"}, {"-duration", "1s"}, {"-profile", "p"}, {"-baseline", plan.Release}, {"-broker-warm-up", "1s"}},
		"mine.json":    {{"-results", "mine.json"}, {"run", "-runs", "1", "-results", "mine.json"}},
	} {
		for _, args := range commandLines {
			_, o := parseArguments(args)
			assert.Equal(t, want, o.savesTo(), args)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for want, args := range map[string][]string{
		"no row matches":    {"-rows", "nothing"},
		"-duration":         {"-duration", "1us"},
		"negative":          {"-runs", "-1"},
		"unknown command":   {"dance"},
		"<!-- headline -->": {"report", "-readme", "go.mod"},
		"holds no results":  {"report", "-results", "absent.json"},
	} {
		command, o := parseArguments(args)
		assert.ErrorContains(t, execute(t.Context(), command, o), want)
	}
}

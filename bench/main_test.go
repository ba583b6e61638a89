package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

func TestMiscount(t *testing.T) {
	drained, abandoned := job.Outcome{Sent: 10, Acked: 10}, job.Outcome{Sent: 10, Acked: 7}
	assert.Empty(t, miscount(drained, 10))
	assert.Empty(t, miscount(abandoned, 8))
	assert.Equal(t, "the broker has 9 records, but 10 were sent and 10 acknowledged", miscount(drained, 9))
	assert.NotEmpty(t, miscount(drained, 11))
	assert.NotEmpty(t, miscount(abandoned, 6))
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
		"no row matches":   {"-rows", "nothing"},
		"-duration":        {"-duration", "1us"},
		"negative":         {"-runs", "-1"},
		"unknown command":  {"dance"},
		"holds no results": {"report", "-results", "absent.json"},
	} {
		command, o := parseArguments(args)
		assert.ErrorContains(t, execute(t.Context(), command, o), want)
	}
}

package worker

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// committer answers each record at once, and takes 300 ms to end a group.
type committer struct {
	stub
	refusal error
}

func (*committer) BeginGroup() error { return nil }

func (c *committer) EndGroup() error {
	time.Sleep(300 * time.Millisecond)
	return c.refusal
}

func commitGroups(refusal error) (job.Outcome, error) {
	sent := job.Load{Partitions: 2, Size: 10, Group: 30, WarmUp: time.Millisecond, Phases: []time.Duration{time.Second}}
	return perform(job.Job{Load: sent}, func(_ job.Job, _ []load.Record, done Done) (Client, error) {
		return &committer{stub{done: done, handle: func(_ int64, done func(error)) { done(nil) }}, refusal}, nil
	}, func() {})
}

func TestTheRateOfGroupsIncludesTheirEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outcome, err := commitGroups(nil)
		require.NoError(t, err)
		assert.InDelta(t, 100, outcome.RecordRate, 1e-6)
		assert.EqualValues(t, (1+1+4)*30, outcome.Acked)
	})
}

func TestAFailedCommitFailsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fenced := errors.New("fenced")
		_, err := commitGroups(fenced)
		assert.ErrorIs(t, err, fenced)
	})
}

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/load"
)

func withP99s(name string, milliseconds ...int) series {
	s := series{name: name}
	for _, ms := range milliseconds {
		s.runs = append(s.runs, load.Outcome{Result: load.Result{P99: time.Duration(ms) * time.Millisecond}})
	}
	return s
}

func TestVerdictComparesMediansWithTheBestRival(t *testing.T) {
	for name, test := range map[string]struct {
		ours, bestRival series
		want            error
	}{
		"one slow run is outvoted": {withP99s("ours", 200, 77, 75), withP99s("tuned", 140, 90, 150), nil},
		"too many round trips":     {withP99s("ours", 88), withP99s("tuned", 200), errTargetMissed},
		"too close to the rival":   {withP99s("ours", 77), withP99s("tuned", 118), errTargetMissed},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			assert.Equal(t, test.want, report(&out, test.ours, []series{withP99s("default", 300), test.bestRival}))
			assert.Contains(t, out.String(), `times that of "tuned"`)
		})
	}
}

package metrics

import (
	"testing"
	"testing/synctest"
	"time"

	gometrics "github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

func TestTheReservoirSamplesAsGoMetricsDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := histogramOf(newHistogram()), histogramOf(gometrics.NewHistogram(gometrics.NewExpDecaySample(reservoirSize, reservoirAlpha)))
		// Each value is its second. Their mean age tends to 1/alpha, with a standard error of 2 s.
		for second := range int64(600) {
			for range 20 {
				ours.Update(second)
				ours.updateAll(mono.Now(), second, second)
				theirs.updateAll(mono.Now(), second, second, second)
			}
			time.Sleep(time.Second)
		}
		require.Equal(t, theirs.Count(), ours.Snapshot().Count())
		require.Equal(t, reservoirSize, ours.Sample().Size())
		require.InDelta(t, theirs.Mean(), ours.Mean(), 20)

		// A burst weighs by its values, and not by its length: 3,000 against the 4,000 that are remembered.
		for range 3000 {
			ours.Update(0)
			theirs.Update(0)
		}
		require.InDelta(t, theirs.Mean(), ours.Mean(), 100)

		time.Sleep(1000 * time.Hour)
		for range reservoirSize {
			ours.Update(-1)
		}
		require.EqualValues(t, -1, ours.Max(), "a long pause leaves nothing of what came before")

		ours.Clear()
		ours.Update(7)
		require.Equal(t, []int64{7}, ours.Sample().Values())
	})
}

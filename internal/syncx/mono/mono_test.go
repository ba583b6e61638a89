package mono_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

func TestAReadingAgreesWithPackageTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wall mono.WallClock
		first, began := mono.Now(), time.Now()
		for range 10 {
			time.Sleep(3300 * time.Microsecond)
			require.Equal(t, time.Since(began), mono.Since(first))
			require.Equal(t, time.Now().UnixMilli(), wall.UnixMilli(mono.Now()))
			require.Equal(t, began.UnixMilli(), wall.UnixMilli(first))
			require.Equal(t, time.Second, time.Until(mono.Now().Add(time.Second).Deadline()))
			require.Equal(t, began, first.Wall())
		}
	})
}

func TestTheRealClockIsReadBetweenItsNeighbours(t *testing.T) {
	before := time.Now()
	now := mono.Now()
	require.WithinRange(t, now.Deadline(), before, time.Now())
}

func TestZeroIsUnsetAndLongAgo(t *testing.T) {
	var zero mono.Time
	require.Zero(t, zero.Deadline())
	require.Zero(t, zero.Wall())
	require.Greater(t, mono.Since(zero), 100*365*24*time.Hour)
}

func TestTheLongestDurationEndsInTheFuture(t *testing.T) {
	now := mono.Now()
	require.Equal(t, mono.Never, now.Add(math.MaxInt64))
	require.True(t, mono.Never.Deadline().After(time.Now()))
	require.Equal(t, now, now.Add(time.Hour).Add(-time.Hour))
}

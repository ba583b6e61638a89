package engine

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPoolThatIsFullOfOtherSizesTakesOnTheOneInUse(t *testing.T) {
	var s pool[string]
	for range maxPooledRecords {
		s.putRecords(make([]Record[string], 1))
	}
	require.Zero(t, testing.AllocsPerRun(10, func() { s.putRecords(s.grow(nil, 1000)) }))
	require.LessOrEqual(t, s.capacity, maxPooledRecords)
}

package engine_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
)

func TestEveryPartitionNumberHasAQueueOfItsOwn(t *testing.T) {
	e, seen := engine.New[string](engine.Options{}), map[*engine.Partition[string]]bool{}
	for _, index := range []int32{7, 0, 3, 1<<16 - 1, 1 << 16, math.MaxInt32, -1} {
		p := e.Partition("a", index)
		require.False(t, seen[p], index)
		require.Same(t, p, e.Partition("a", index))
		require.NotSame(t, p, e.Partition("b", index))
		seen[p] = true
	}
}

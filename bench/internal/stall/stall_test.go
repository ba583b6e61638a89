package stall

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyALongDelayOnSomeCoreIsAStall(t *testing.T) {
	for delay, stalls := range map[time.Duration]bool{0: false, limit: false, 2 * limit: true} {
		synctest.Test(t, func(t *testing.T) {
			w := start([]int{0, 1}, func(core int, d time.Duration) { time.Sleep(d + time.Duration(core)*delay) })
			time.Sleep(time.Second)
			assert.Equal(t, stalls, !w.Stop().IsZero(), "%v", delay)
		})
	}
}

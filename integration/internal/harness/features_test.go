package harness

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

// ending is a test that records how it was ended.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Skipf(format string, args ...any)  { e.end("skip: "+format, args) }
func (e *ending) Fatalf(format string, args ...any) { e.end("fail: "+format, args) }

func (e *ending) end(format string, args []any) {
	e.how = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func endingOn(t *testing.T, broker Broker, features ...Feature) string {
	t.Helper()
	*kafkaKind = string(broker)
	t.Cleanup(func() { *kafkaKind, skips.byFeature = string(Embedded), nil })
	test := &ending{TB: t}
	var running sync.WaitGroup
	running.Go(func() { Needs(test, features...) })
	running.Wait()
	return test.how
}

func TestALackIsNamedAndCounted(t *testing.T) {
	t.Setenv("CI", "")
	assert.Empty(t, endingOn(t, Nisshi, "what it has"))
	assert.Equal(t, "skip: nisshi lacks client quotas", endingOn(t, Nisshi, "what it has", Quotas))
	var summary strings.Builder
	skips.print(&summary)
	assert.Equal(t, "  1 skipped: nisshi lacks client quotas\n", summary.String())
}

func TestNoLackSkipsInCI(t *testing.T) {
	t.Setenv("CI", "true")
	assert.Contains(t, endingOn(t, Nisshi, Quotas), "fail: nisshi lacks client quotas")
}

func TestApacheKafkaLacksNothing(t *testing.T) {
	t.Setenv("CI", "")
	for _, features := range lacks {
		assert.Empty(t, endingOn(t, ApacheKafka, features...))
		assert.Empty(t, endingOn(t, Kroxylicious, features...))
	}
}

package differential_test

import (
	"fmt"
	"log"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// maxRequestSize is low enough for a test to reach.
const maxRequestSize = 4 << 20

var (
	cluster *kafkatest.Cluster

	// Sarama's hooks are global, so they are set once.
	logged, panics journal
)

func TestMain(m *testing.M) {
	sarama.Logger = log.New(&logged, "", 0)
	sarama.PanicHandler = func(value any) { panics.add(fmt.Sprint(value)) }
	sarama.MaxRequestSize = maxRequestSize

	start := func() (err error) {
		cluster, err = harness.StartCluster(1)
		return err
	}
	harness.Main(m, start, func() error { return cluster.Close() })
}

// journal collects lines from any goroutine.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) Write(line []byte) (int, error) {
	j.add(strings.TrimSpace(string(line)))
	return len(line), nil
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

// take removes and returns the lines that contain text.
func (j *journal) take(text string) (taken []string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = slices.DeleteFunc(j.lines, func(line string) bool {
		if strings.Contains(line, text) {
			taken = append(taken, line)
			return true
		}
		return false
	})
	return taken
}

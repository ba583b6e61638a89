package differential_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

// maxRequestSize is low enough for a test to reach.
const maxRequestSize = 4 << 20

var (
	kafkaKind    = flag.String("kafka", "embedded", "embedded, or real: Apache Kafka on loopback")
	kafkaVersion = flag.String("kafka-version", kafkatest.DefaultVersion, "the release of Apache Kafka that -kafka=real starts")

	cluster *kafkatest.Cluster

	// Sarama's hooks are global, so they are set once.
	logged, panics journal
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The programs mostly wait.
	flag.Parse()
	sarama.Logger = log.New(&logged, "", 0)
	sarama.PanicHandler = func(value any) { panics.add(fmt.Sprint(value)) }
	sarama.MaxRequestSize = maxRequestSize

	var err error
	if cluster, err = startCluster(); err == nil {
		m.Run()
		err = cluster.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func startCluster() (*kafkatest.Cluster, error) {
	switch *kafkaKind {
	case "embedded":
		return kafkatest.StartEmbedded(3)
	case "real":
		return kafkatest.StartReal(context.Background(), kafkatest.RealOptions{Version: *kafkaVersion, Nodes: 1})
	}
	return nil, fmt.Errorf("-kafka is embedded or real, not %q", *kafkaKind)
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

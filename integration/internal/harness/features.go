package harness

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"testing"
)

// Feature is something that Apache Kafka has, that tests rest on, and that
// another broker lacks.
type Feature string

// Each completes the words "the broker lacks".
const (
	SeveralNodes     Feature = "a second node"
	Restarts         Feature = "a log that outlasts a restart"
	CreatePartitions Feature = "CreatePartitions"
	Quotas           Feature = "client quotas"
	KeyCheck         Feature = "the check for keys on a compacted topic"
	AnyFirstSequence Feature = "a first sequence other than 0"
	LastEpoch        Feature = "epoch 32767"
	Transactions     Feature = "transactions"
)

// lacks has what each broker lacks as it is run here. TestBrokerLacksOnlyWhatIsListed
// holds it to that, with another client.
var lacks = map[Broker][]Feature{
	Nisshi: {SeveralNodes, Restarts, CreatePartitions, Quotas, KeyCheck, AnyFirstSequence, LastEpoch, Transactions},
}

// Lacking returns what the chosen broker lacks.
func Lacking() []Feature { return lacks[Chosen()] }

// Needs skips the rest of a test if the broker lacks one of the features. In CI,
// where a skip would go unnoticed, it fails the test.
func Needs(tb testing.TB, features ...Feature) {
	tb.Helper()
	for _, feature := range features {
		if !slices.Contains(Lacking(), feature) {
			continue
		}
		if inCI() {
			tb.Fatalf("%s lacks %s, and no test may skip for that in CI", Chosen(), feature)
		}
		skips.add(feature)
		tb.Skipf("%s lacks %s", Chosen(), feature)
	}
}

func inCI() bool { return os.Getenv("CI") != "" }

var skips skipCount

// skipCount shows the skips of a run without -v.
type skipCount struct {
	mu        sync.Mutex
	byFeature map[Feature]int
}

func (s *skipCount) add(feature Feature) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byFeature == nil {
		s.byFeature = map[Feature]int{}
	}
	s.byFeature[feature]++
}

func (s *skipCount) print(out io.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, feature := range Lacking() {
		if count := s.byFeature[feature]; count > 0 {
			_, _ = fmt.Fprintf(out, "%3d skipped: %s lacks %s\n", count, Chosen(), feature)
		}
	}
}

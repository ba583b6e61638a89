package harness

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// TestTimeout bounds a test. No passing test waits it out.
const TestTimeout = 90 * time.Second

// Fixture is one test's topic, configs and ledger. A test adjusts the configs
// and then starts a producer. When it ends, another client reads the log back.
type Fixture struct {
	T       *testing.T
	Ctx     context.Context // ends after TestTimeout
	Cluster *kafkatest.Cluster
	Topic   string

	Conf     *sarama.Config
	Pipe     saramapipe.Config
	Producer *saramapipe.Producer

	Ledger      *audit.Ledger
	Allow       audit.Options
	ReadOptions []kgo.Opt

	// AfterShutdown, if set, runs between the final Shutdown and the audit, also if the test has failed.
	AfterShutdown func()

	serial   atomic.Int64
	finished sync.Once
}

// New creates a topic, and starts from the setup of the README's figures:
// sarama's defaults, which are no idempotence and three retries, with acks=all.
func New(t *testing.T, cluster *kafkatest.Cluster, topic kafkatest.Topic) *Fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), TestTimeout)
	t.Cleanup(cancel)
	f := &Fixture{
		T: t, Ctx: ctx, Cluster: cluster,
		Conf: sarama.NewConfig(), Pipe: saramapipe.Config{Enable: true}, Ledger: audit.NewLedger(),
	}
	f.Conf.Producer.RequiredAcks = sarama.WaitForAll
	f.Conf.Producer.Return.Successes = true
	f.Topic = f.CreateTopic(topic)
	t.Cleanup(f.Finish)
	return f
}

// CreateTopic returns the topic's name. On the user's cluster, it is deleted when the test ends.
func (f *Fixture) CreateTopic(topic kafkatest.Topic) string {
	f.T.Helper()
	name, err := f.Cluster.CreateTopic(f.Ctx, topic)
	require.NoError(f.T, err)
	if f.Cluster.Kind() == kafkatest.External {
		f.T.Cleanup(func() {
			defer func() { assert.NoError(f.T, f.Cluster.DeleteTopic(context.Background(), name)) }()
			f.Finish() // The audit needs the topic.
		})
	}
	return name
}

// BeIdempotent sets Producer.Idempotent, and what sarama demands with it.
func (f *Fixture) BeIdempotent() {
	f.Conf.Producer.Idempotent, f.Conf.Net.MaxOpenRequests = true, 1
}

// Start makes the core producer.
func (f *Fixture) Start(addrs ...string) {
	f.T.Helper()
	var err error
	f.Producer, err = f.Pipe.NewProducer(addrs, f.Conf)
	require.NoError(f.T, err)
}

// Finish shuts the producer down and audits, once. It runs by itself, unless a
// cleanup needs it sooner.
func (f *Fixture) Finish() {
	f.finished.Do(func() {
		if f.Producer != nil {
			if f.T.Skipped() || f.T.Failed() {
				_ = f.Producer.Shutdown(Canceled())
			} else {
				assert.NoError(f.T, f.Producer.Shutdown(f.Ctx), "the final Shutdown")
			}
		}
		if f.T.Skipped() { // on finding that the cluster lacks something
			return
		}
		if f.AfterShutdown != nil {
			f.AfterShutdown()
		}
		if !f.T.Failed() {
			f.Audit()
		}
	})
}

// Audit checks the log against the results so far.
func (f *Fixture) Audit() {
	f.T.Helper()
	var report audit.Report
	f.Poll("the log to catch up", func() bool {
		var err error
		report, err = f.Ledger.Verify(f.Ctx, f.Cluster.Addrs(), f.Allow, f.ReadOptions...)
		require.NoError(f.T, err, "after %v", report)
		// Short of acks=all, a success can precede the moment when readers see it.
		return report.Lost == 0 || f.Conf.Producer.RequiredAcks == sarama.WaitForAll
	})
	assert.NoError(f.T, report.Err())
	if !f.Allow.AllowForeign && !f.Allow.IgnoreOffsets {
		assert.Zero(f.T, report.UnknownOffsets, "a lone writer's offsets are exact")
	}
}

// AuditAndReset audits and starts a new ledger, before the test destroys the log.
func (f *Fixture) AuditAndReset() {
	f.T.Helper()
	f.Audit()
	f.Ledger = audit.NewLedger()
}

// Poll is for states that announce no change. It runs done on the test's goroutine.
func (f *Fixture) Poll(what string, done func() bool) {
	f.T.Helper()
	for !done() {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-f.Ctx.Done():
			f.T.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Canceled returns a context that has ended.
func Canceled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

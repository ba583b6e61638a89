package integration_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// principal is a user of a guarded cluster, and what it may do with a test's topic besides writing.
type principal struct {
	user  string
	reads bool
}

var (
	mayRead      = principal{user: "reader", reads: true}
	mayOnlyWrite = principal{user: "writer"}
	// demoted loses READ, and so is the only one that may be denied a request.
	demoted = principal{user: "demoted", reads: true}
)

const (
	// brokersMemory is how many of a producer's batches a broker recognises.
	brokersMemory = 5
	// pastMemory is a window that only read-back allows.
	pastMemory = 12
)

func (p principal) depth() int {
	if p.reads {
		return pastMemory
	}
	return brokersMemory
}

// guarded is a cluster with an authorizer, whose followers can lag and whose producers can expire.
type guarded struct{ *kafkatest.Cluster }

func startGuarded(t *testing.T) guarded {
	t.Helper()
	needsKafkasListeners(t)
	cluster, err := kafkatest.StartReal(t.Context(), kafkatest.RealOptions{
		Version: harness.KafkaVersion(), Nodes: 3, RelayReplication: true, ExpireProducers: true,
		Users: []string{mayRead.user, mayOnlyWrite.user, demoted.user},
		// A follower that a leader has refused for a moment does not wait a second.
		Properties: map[string]string{"replica.fetch.backoff.ms": "100"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return guarded{cluster}
}

// eachPrincipal runs a parallel subtest with and without READ, each with and without Idempotent.
func eachPrincipal(t *testing.T, test func(*testing.T, principal, setup)) {
	t.Helper()
	for _, p := range []principal{mayRead, mayOnlyWrite} {
		parallelSetups(t, p.user, func(t *testing.T, s setup) { test(t, p, s) })
	}
}

// userFixture is a producer that logs in, and sends one record in each request. Its audit
// allows a failure or a duplicate only where the log shows that the broker had forgotten it.
type userFixture struct {
	*fixture
	principal
}

func (g guarded) newFixture(t *testing.T, p principal, topic kafkatest.Topic) userFixture {
	t.Helper()
	f := userFixture{newFixtureOn(t, g.Cluster, topic), p}
	f.Conf.Net.SASL.Enable, f.Conf.Net.SASL.User, f.Conf.Net.SASL.Password = true, p.user, kafkatest.Password
	f.oneRecordPerRequest(deepWindow)
	require.NoError(t, g.Grant(f.Ctx, f.permission(kmsg.ACLOperationWrite)))
	f.Allow.Limits = audit.WithoutReadBack
	if p.reads {
		require.NoError(t, g.Grant(f.Ctx, f.permission(kmsg.ACLOperationRead)))
		f.Allow.Limits = audit.WithReadBack
	}
	return f
}

func (f userFixture) with(s setup) userFixture {
	f.fixture.with(s)
	return f
}

func (f userFixture) permission(operation kmsg.ACLOperation) kafkatest.Permission {
	return kafkatest.Permission{User: f.user, Topic: f.Topic, Operation: operation}
}

func (f userFixture) start() {
	f.T.Helper()
	f.Start(f.Cluster.LoginAddrs()...)
	f.awaitProducerID(f.Producer)
}

func (f userFixture) readBack() saramapipe.TopicStats {
	for _, topic := range f.Producer.Stats().Topics {
		if topic.Topic == f.Topic {
			return topic
		}
	}
	return saramapipe.TopicStats{}
}

// awaitReadBack keeps a partition busy until the producer has found out whether it can read.
func (f userFixture) awaitReadBack(partition int32) {
	f.T.Helper()
	f.Poll("the producer to look into reading", func() bool {
		f.succeed(f.send(partition, pastMemory)...)
		return f.readBack().ReadBack != saramapipe.ReadBackUntried
	})
	state := f.readBack()
	require.Equal(f.T, f.reads, state.ReadBack == saramapipe.ReadBackAvailable, "%+v", state)
}

// openWindow has the next records for partition 0, as many as the principal's depth, leave at once.
func (f userFixture) openWindow() {
	f.T.Helper()
	leader := f.leader(0)
	f.Poll("the window to open", func() bool {
		f.succeed(f.send(0, min(f.connectionTo(leader).Window+1, f.depth()))...)
		return f.connectionTo(leader).Window >= f.depth()
	})
	f.forgetAttempts()
}

func (f userFixture) startDeep() {
	f.T.Helper()
	f.start()
	f.awaitReadBack(0)
	f.openWindow()
}

// storeUnanswered has the broker store count records, and loses its responses.
func (f userFixture) storeUnanswered(count int) []*delivery {
	f.T.Helper()
	lost := f.onResponses(drop, first(count))
	deliveries := f.send(0, count)
	lost.await(count)
	return deliveries
}

// storeBehindABacklog starts the producer, and loses the response to a batch that lies 6 MiB
// behind its last success.
func (f userFixture) storeBehindABacklog() []*delivery {
	f.T.Helper()
	f.start()
	f.succeed(f.send(0, 1)...)
	f.Allow.AllowForeign = true
	other := f.otherClient(kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 12 {
		require.NoError(f.T, other.ProduceSync(f.Ctx, &kgo.Record{Topic: f.Topic, Value: make([]byte, 512<<10)}).FirstErr())
	}
	return f.storeUnanswered(1)
}

func (f userFixture) awaitForgotten() {
	f.T.Helper()
	require.NoError(f.T, f.Cluster.AwaitForgotten(f.Ctx, f.Topic, 0, f.attempts()[0].ProducerID))
}

// writeManyAsAnother returns once every replica has the records, and so all that is before them.
func (f userFixture) writeManyAsAnother(count int) {
	f.T.Helper()
	f.Allow.AllowForeign = true
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: f.Topic}
	}
	require.NoError(f.T, f.otherClient().ProduceSync(f.Ctx, records...).FirstErr())
}

// awaitResults returns the deliveries that failed.
func (f userFixture) awaitResults(deliveries []*delivery) (failed []*delivery) {
	f.T.Helper()
	for _, d := range deliveries {
		if f.result(d) != nil {
			failed = append(failed, d)
		}
	}
	return failed
}

// verify audits a log that every replica has whole.
func (f userFixture) verify() audit.Report {
	f.T.Helper()
	report, err := f.Ledger.Verify(f.Ctx, f.Cluster.Addrs(), f.Allow)
	require.NoError(f.T, err)
	require.NoError(f.T, report.Err())
	return report
}

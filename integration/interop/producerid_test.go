package interop_test

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

func TestClusterThatRefusesAProducerIDStillWorks(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	var f *fixture
	if kafkatest.UsesZooKeeper(harness.KafkaVersion()) {
		f = onPreviewKRaft(t)
	} else {
		f = asUserWithoutID(t)
	}
	f.useLink()
	f.oneRecordPerRequest()
	f.start()
	require.NoError(t, f.send(50))
	assert.False(t, f.Producer.Stats().Numbered)
	assert.Equal(t, 1, f.link.Stats().DeepestPipeline, "batches without sequences go one at a time")
}

// onPreviewKRaft starts a cluster that has no InitProducerId.
func onPreviewKRaft(t *testing.T) *fixture {
	t.Helper()
	if !apache.cluster.Before(3, 0) {
		t.Skip("this release gives an ID to all who may write; run with -kafka-version=2.8.2")
	}
	cluster, err := kafkatest.StartReal(t.Context(), kafkatest.RealOptions{Version: harness.KafkaVersion(), PreviewKRaft: true})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Close()) })
	return newFixtureAt(t, site{cluster: cluster, addr: cluster.Addrs()[0]})
}

// asUserWithoutID logs in as a user who may write only to topics that have no
// ACL. Kafka grants an ID to all who may write to some topic, which it judges by
// the ACLs and by trying a topic of the name below.
func asUserWithoutID(t *testing.T) *fixture {
	t.Helper()
	f := newFixture(t, saslOnly)
	f.logIn(withPlain)
	f.Conf.Net.SASL.User = userWithoutID

	client, err := kgo.NewClient(kgo.SeedBrokers(f.Cluster.Addrs()...))
	require.NoError(t, err)
	defer client.Close()
	for _, acl := range []*kadm.ACLBuilder{
		kadm.NewACLs().Clusters().Operations(kadm.OpIdempotentWrite),
		kadm.NewACLs().Topics("hardcode").Operations(kadm.OpWrite),
	} {
		acl.ResourcePatternType(kadm.ACLPatternLiteral).Deny("User:" + userWithoutID).DenyHosts("*")
		results, err := kadm.NewClient(client).CreateACLs(f.Ctx, acl)
		require.NoError(t, err)
		require.NoError(t, results[0].Err)
	}

	// Once the ACLs hold, a producer that insists on an ID gets the broker's response.
	insistent := *f.Conf
	insistent.Producer.Idempotent, insistent.Net.MaxOpenRequests = true, 1
	for {
		producer, err := saramapipe.Config{}.NewProducer([]string{f.addr}, &insistent)
		if err != nil {
			require.ErrorIs(t, err, sarama.ErrClusterAuthorizationFailed)
			return f
		}
		require.NoError(t, producer.Shutdown(f.Ctx))
		require.NoError(t, f.Ctx.Err())
		time.Sleep(pollInterval)
	}
}

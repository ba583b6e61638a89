package cluster

import (
	"context"
	"net"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
)

// zone answers lookups in both directions from one map.
type zone map[string][]string

func (z zone) LookupAddr(ctx context.Context, ip string) ([]string, error) {
	return z.LookupHost(ctx, ip)
}

func (z zone) LookupHost(_ context.Context, name string) ([]string, error) {
	if z[name] == nil {
		return nil, &net.DNSError{Name: name, Err: "no such host"}
	}
	return z[name], nil
}

func TestSeedsGiveWayToTheNamesOfTheirAddresses(t *testing.T) {
	dns := zone{
		"kafka.test": {"192.0.2.1", "192.0.2.2"}, "alias.test": {"192.0.2.2"}, "nameless.test": {"192.0.2.3"},
		"192.0.2.1": {"b1.test."}, "192.0.2.2": {"b2.test.", "alias.test."},
	}
	seeds, err := canonicalSeeds(t.Context(), dns, []string{"kafka.test:9092", "alias.test:9092"})
	require.NoError(t, err)
	require.Equal(t, []string{"b1.test:9092", "b2.test:9092"}, seeds)

	for seed, cause := range map[string]string{"kafka.test": "missing port", "gone.test:1": "gone.test", "nameless.test:1": "192.0.2.3"} {
		_, err := canonicalSeeds(t.Context(), dns, []string{seed})
		require.ErrorContains(t, err, cause)
	}
}

// Neither side dials anything: sarama's client has no metadata to fetch.
func TestPrepareAdjustsACopyAsSaramaAdjustsTheConfig(t *testing.T) {
	for _, seed := range []string{"kafka.test:9092", "hub" + eventHubsDomain + ".test:9093"} {
		for _, version := range []sarama.KafkaVersion{sarama.V0_11_0_0, sarama.V1_1_0_0, sarama.MaxVersion} {
			user := sarama.NewConfig()
			user.Version, user.Metadata.Full = version, false
			user.Net.SASL.Enable, user.Net.SASL.User, user.Net.SASL.Password = true, "user", "password"
			_, ours, err := Prepare(t.Context(), []string{seed}, user)
			require.NoError(t, err)
			require.Equal(t, version, user.Version)
			require.Empty(t, user.Net.SASL.Mechanism)

			client, err := sarama.NewClient([]string{seed}, user)
			require.NoError(t, err)
			require.NoError(t, client.Close())
			require.Equal(t, user.Version, ours.Version)
			require.Equal(t, user.Net.SASL.Mechanism, ours.Net.SASL.Mechanism)
		}
	}
}

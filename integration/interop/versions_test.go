package interop_test

import (
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// release is one that raised Produce's version.
type release struct {
	version sarama.KafkaVersion
	apis    *kversion.Versions
	produce int16
}

var releases = map[string]release{
	"0.11": {sarama.V0_11_0_0, kversion.V0_11_0(), 3},
	"1.0":  {sarama.V1_0_0_0, kversion.V1_0_0(), 5},
	"2.0":  {sarama.V2_0_0_0, kversion.V2_0_0(), 6},
	"2.1":  {sarama.V2_1_0_0, kversion.V2_1_0(), 7},
	"2.4":  {sarama.V2_4_0_0, kversion.V2_4_0(), 8},
	"2.8":  {sarama.V2_8_0_0, kversion.V2_8_0(), 9},
	"3.7":  {sarama.V3_7_0_0, kversion.V3_7_0(), 10},
	"3.8":  {sarama.V3_8_0_0, kversion.V3_8_0(), 11},
	"4.0":  {sarama.V4_0_0_0, kversion.V4_0_0(), 12},
	"4.1":  {sarama.V4_1_0_0, kversion.V4_1_0(), 13},
}

// producesAt has the producer work, and checks the version of its requests.
func (f *fixture) producesAt(want int16) {
	f.T.Helper()
	f.useLink()
	var mu sync.Mutex
	seen := map[int16]bool{}
	f.link.OnRequest(func(request *faultnet.Request) faultnet.Verdict {
		if request.Key == kmsg.Produce {
			mu.Lock()
			defer mu.Unlock()
			seen[request.Version] = true
		}
		return faultnet.Pass()
	})
	f.works()
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(f.T, []int16{want}, slices.Collect(maps.Keys(seen)))
}

func TestProduceStaysWithinTheUsersVersion(t *testing.T) {
	t.Parallel()
	for name, r := range releases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, plaintext)
			f.Conf.Version = r.version
			f.producesAt(min(r.produce, f.newestProduce()))
		})
	}
}

func (f *fixture) newestProduce() int16 {
	f.T.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(f.addr))
	require.NoError(f.T, err)
	defer client.Close()
	response, err := kmsg.NewPtrApiVersionsRequest().RequestWith(f.Ctx, client)
	require.NoError(f.T, err)
	newest, ok := kversion.FromApiVersionsResponse(response).LookupMaxKeyVersion(kmsg.Produce.Int16())
	require.True(f.T, ok)
	return newest
}

func TestProduceStaysWithinAnOldBrokersVersions(t *testing.T) {
	t.Parallel()
	brokers := maps.Clone(releases)
	// No release stopped at version 4.
	between := kversion.V1_0_0()
	between.SetMaxKeyVersion(kmsg.Produce.Int16(), 4)
	brokers["before 1.0"] = release{apis: between, produce: 4}

	for name, r := range brokers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixtureAt(t, embeddedSite(t, plaintext, kfake.MaxVersions(r.apis)))
			f.Conf.Version = sarama.MaxVersion
			f.producesAt(r.produce)
		})
	}
}

func TestOldBrokerWithoutApiVersionsRequest(t *testing.T) {
	t.Parallel()
	for name, r := range releases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixtureAt(t, embeddedSite(t, plaintext, kfake.MaxVersions(r.apis)))
			f.Conf.Version, f.Conf.ApiVersionsRequest = r.version, false
			f.BeIdempotent()
			f.producesAt(min(r.produce, 11)) // sarama's newest
		})
	}
}

package link

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe/bench/internal/sink"
)

// Every bound here is a lower one, which a busy machine cannot break.
func TestProxyHoldsRecordsBack(t *testing.T) {
	const least, records, size = 100 * time.Millisecond, 4, 10_000
	for name, conditions := range map[string]Conditions{
		"round trip": {RoundTrip: least},
		"jitter":     {RoundTrip: least + 10*time.Millisecond, Jitter: 10 * time.Millisecond},
		"bandwidth":  {Bandwidth: records * size * int(time.Second/least)},
		"service":    {Service: least / records}, // only if served one at a time
	} {
		t.Run(name, func(t *testing.T) {
			broker, err := sink.Start(1)
			require.NoError(t, err)
			defer broker.Close()
			proxy, err := NewProxy([]string{broker.Addr().String()}, Conditions{})
			require.NoError(t, err)
			defer proxy.Close()
			client, err := kgo.NewClient(kgo.SeedBrokers(proxy.Addrs()...), kgo.DefaultProduceTopic(sink.Topic),
				kgo.ProducerBatchMaxBytes(size*3/2), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
			require.NoError(t, err)
			defer client.Close()
			require.NoError(t, client.ProduceSync(t.Context(), kgo.StringRecord("connect")).FirstErr())

			proxy.Set(conditions)
			var batches []*kgo.Record
			for range records {
				batches = append(batches, kgo.SliceRecord(make([]byte, size)))
			}
			start := time.Now()
			require.NoError(t, client.ProduceSync(t.Context(), batches...).FirstErr())
			assert.GreaterOrEqual(t, time.Since(start), least, "the client must have been sent to the proxy")
			assert.EqualValues(t, 1+records, broker.Records())
		})
	}
}

func TestPacketsComeBackLaterFromTheOtherEnd(t *testing.T) {
	kernel, device := net.Pipe()
	packets := reflectPackets(device)
	defer packets.Close()
	packets.SetRoundTrip(40 * time.Millisecond)
	packet := func(version byte, from, to string) []byte {
		header := append([]byte{version << 4}, make([]byte, 11)...)
		return append(append(header, net.ParseIP(from).To4()...), net.ParseIP(to).To4()...)
	}

	start := time.Now()
	for _, version := range []byte{6, 4} {
		_, err := kernel.Write(packet(version, NearHost, FarHost))
		require.NoError(t, err)
	}
	got := make([]byte, mtu)
	size, err := kernel.Read(got)
	require.NoError(t, err)
	assert.Equal(t, packet(4, FarHost, NearHost), got[:size])
	assert.GreaterOrEqual(t, time.Since(start), 20*time.Millisecond)
}

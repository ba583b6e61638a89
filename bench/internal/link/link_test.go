package link

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func packet(version byte, from, to string) []byte {
	header := append([]byte{version << 4}, make([]byte, 11)...)
	return append(append(header, net.ParseIP(from).To4()...), net.ParseIP(to).To4()...)
}

func TestAShareOfThePacketsIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sent, loss = 4000, 0.25
		kernel, device := net.Pipe()
		packets := reflectPackets(device)
		packets.Set(0, loss)
		go func() {
			for range sent {
				_, _ = kernel.Write(packet(4, NearHost, FarHost))
			}
			synctest.Wait()
			packets.Close()
		}()
		got, err := io.ReadAll(kernel)
		require.NoError(t, err)
		assert.InDelta(t, sent*(1-loss), len(got)/len(packet(4, NearHost, FarHost)), 200, "seven standard deviations")
	})
}

func TestPacketsComeBackLaterFromTheOtherEnd(t *testing.T) {
	kernel, device := net.Pipe()
	packets := reflectPackets(device)
	defer packets.Close()
	packets.Set(40*time.Millisecond, 0)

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

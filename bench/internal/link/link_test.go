package link

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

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

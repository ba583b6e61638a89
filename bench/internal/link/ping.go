package link

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

// Ping returns the median time in which the broker at addr answers ApiVersions:
// the least that any record could take.
func Ping(ctx context.Context, addr string) (time.Duration, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
		return 0, err
	}
	request := kmsg.NewRequestFormatter().AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 0)
	times := make([]time.Duration, 7)
	for i := range times {
		start := time.Now()
		if _, err := conn.Write(request); err != nil {
			return 0, err
		}
		if _, err := serverwire.ReadFrame(conn, nil, serverwire.MaxSize); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

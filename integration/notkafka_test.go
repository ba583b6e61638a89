package integration_test

import (
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// foreignReplies are what servers of other protocols reply to a Kafka request. Read as
// a size, each reply announces hundreds of megabytes.
var foreignReplies = map[string]string{
	"HTTP": "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n",
	"TLS":  "\x15\x03\x03\x00\x02\x02\x50\x00\x00",
}

func TestConstructorsNameASeedThatIsNotKafka(t *testing.T) {
	t.Parallel()
	for protocol, reply := range foreignReplies {
		parallel(t, protocol, func(t *testing.T) {
			f := newLightFixture(t, 1)
			f.Conf.Net.ReadTimeout, f.Conf.Metadata.Retry.Backoff = never, time.Millisecond
			seeds := []string{serveReply(t, reply)}
			for name, construct := range map[string]func() error{
				"NewProducer":      func() error { _, err := f.Pipe.NewProducer(seeds, f.Conf); return err },
				"NewAsyncProducer": func() error { _, err := f.Pipe.NewAsyncProducer(seeds, f.Conf); return err },
				"NewSyncProducer":  func() error { _, err := f.Pipe.NewSyncProducer(seeds, f.Conf); return err },
			} {
				assert.ErrorContains(t, receive(f, inBackground(construct), name), "speaks "+protocol, name)
			}
		})
	}
}

func TestRecordsNameALeaderThatIsNotKafka(t *testing.T) {
	t.Parallel()
	for protocol, reply := range foreignReplies {
		parallelSetups(t, protocol, func(t *testing.T, s setup) {
			f := newLightFixture(t, 1).with(s)
			f.Conf.Producer.Retry.Max = 2
			routes := f.reroutable()
			f.startWarm(1)

			leader := f.leader(0).Addr
			routes.lead(leader, serveReply(t, reply))
			f.loseConnection()
			d := f.produce(f.Message(0))
			f.failUnwritten(nil, d)
			assert.ErrorContains(t, d.err, "speaks "+protocol)

			routes.lead(leader, leader)
			f.succeed(f.send(0, 1)...)
		})
	}
}

// serveReply returns the address of a server that gives every client the same
// reply, and then stays on the line.
func serveReply(t *testing.T, reply string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				_, _ = conn.Read(make([]byte, 1))
				_, _ = io.WriteString(conn, reply)
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	})
	t.Cleanup(func() {
		assert.NoError(t, listener.Close())
		serving.Wait()
	})
	return listener.Addr().String()
}

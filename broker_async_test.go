package saramapipe_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func (f *fixture) asyncBroker() *saramapipe.AsyncBroker {
	b, err := f.pipe.NewAsyncBroker(f.client(), mocks.BrokerID)
	require.NoError(f, err)
	f.Cleanup(func() { require.NoError(f, b.Close()) })
	return b
}

// outcome is what became of a ping: the broker numbers its answers from 1.
type outcome struct {
	answer int64
	err    error
}

func ping() kmsg.Request { return kmsg.NewPtrInitProducerIDRequest() }

// sendPings returns the outcomes in the order in which their callbacks ran.
func (f *fixture) sendPings(b *saramapipe.AsyncBroker, n int) <-chan outcome {
	outcomes := make(chan outcome, n)
	for range n {
		require.NoError(f, b.Send(f.Context(), ping(), func(response kmsg.Response, err error) {
			if err != nil {
				outcomes <- outcome{err: err}
				return
			}
			outcomes <- outcome{answer: response.(*kmsg.InitProducerIDResponse).ProducerID}
		}))
	}
	return outcomes
}

func (f *fixture) requireAnswers(outcomes <-chan outcome, n int) {
	f.Helper()
	for i := range n {
		require.Equal(f, outcome{answer: int64(i + 1)}, <-outcomes)
	}
}

func TestAWindowOfRequestsTakesOneRoundTrip(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.InitProducerID, always(mocks.Reply{Delay: 70 * time.Millisecond}))
		b, start := f.asyncBroker(), time.Now()
		f.requireAnswers(f.sendPings(b, 32), 32)
		require.Equal(f, 70*time.Millisecond, time.Since(start))
	})
}

func TestNoMoreThanMaxInFlightAreWrittenOrQueued(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxInFlight = 4
		release := make(chan struct{})
		pings := f.on(kmsg.InitProducerID, always(mocks.Reply{Until: release}))
		b := f.asyncBroker()
		outcomes := f.sendPings(b, 8)
		require.Equal(f, 4, pings.seen())
		require.Equal(f, saramapipe.StateReady, b.State())
		require.False(f, b.Ready())

		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		err := b.Send(ctx, ping(), func(kmsg.Response, error) { f.Error("a refused request got a callback") })
		require.ErrorIs(f, err, context.DeadlineExceeded)

		close(release)
		f.requireAnswers(outcomes, 8)
		require.True(f, b.Ready())
	})
}

func TestReorderedAnswersReachTheirRequestsInOrder(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.InitProducerID, func(n int) mocks.Reply {
			return mocks.Reply{Reorder: true, Delay: time.Duration(10-n) * time.Millisecond}
		})
		f.requireAnswers(f.sendPings(f.asyncBroker(), 10), 10)
	})
}

func TestAnAnswerBehindALostOneIsStillDelivered(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.InitProducerID, only(0, mocks.Reply{Drop: true}))
		outcomes := f.sendPings(f.asyncBroker(), 2)
		require.ErrorIs(f, (<-outcomes).err, os.ErrDeadlineExceeded)
		require.Equal(f, outcome{answer: 2}, <-outcomes)
	})
}

func TestFramesAreReadHoweverTheyAreSplitOrJoined(t *testing.T) {
	for _, size := range []int{1, 3, 7, 30, 1000} {
		t.Run(fmt.Sprint(size, " bytes a read"), func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				var stream []byte
				f.on(kmsg.InitProducerID, func(n int) mocks.Reply {
					return mocks.Reply{Rewrite: func(frame []byte) [][]byte {
						if stream = append(stream, frame...); n < 9 {
							return nil
						}
						return slices.Collect(slices.Chunk(stream, size))
					}}
				})
				f.requireAnswers(f.sendPings(f.asyncBroker(), 10), 10)
			})
		})
	}
}

func TestAnExpiredRequestTakesItsConnectionDown(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.RequestTimeout = time.Second
		b := f.asyncBroker()
		var mute atomic.Bool
		var handshakes, refreshes atomic.Int32
		f.broker.Script(func(request kmsg.Request) mocks.Reply {
			switch request.(type) {
			case *kmsg.ApiVersionsRequest:
				handshakes.Add(1)
			case *kmsg.MetadataRequest:
				refreshes.Add(1)
			default:
				return mocks.Reply{Drop: mute.Load()}
			}
			return mocks.Reply{}
		})
		mute.Store(true)
		start := time.Now()
		first := f.sendPings(b, 1)
		time.Sleep(900 * time.Millisecond)
		second := f.sendPings(b, 1)

		for _, outcomes := range []<-chan outcome{first, second} {
			var timeout net.Error
			require.ErrorAs(f, (<-outcomes).err, &timeout)
			require.True(f, timeout.Timeout())
		}
		require.Equal(f, time.Second, time.Since(start))
		synctest.Wait()
		require.Equal(f, saramapipe.StateDisconnected, b.State())
		require.EqualValues(f, 1, refreshes.Load())

		mute.Store(false)
		before := handshakes.Load()
		_, err := b.Do(f.Context(), ping())
		require.NoError(f, err)
		require.Equal(f, before+1, handshakes.Load(), "the API versions must be asked for again")
	})
}

func TestABadFrameFailsTheConnectionAndNamesTheCause(t *testing.T) {
	replace := func(bytes string) func([]byte) [][]byte {
		return func([]byte) [][]byte { return [][]byte{[]byte(bytes)} }
	}
	faults := map[string]struct {
		reply mocks.Reply
		want  string
	}{
		"HTTP":          {mocks.Reply{Rewrite: replace("HTTP/1.1 400 Bad Request\r\n\r\n")}, "speaks HTTP"},
		"TLS":           {mocks.Reply{Rewrite: replace("\x15\x03\x03\x00\x02\x02\x50")}, "speaks TLS"},
		"oversized":     {mocks.Reply{Rewrite: replace("\x7f\xff\xff\xff")}, "claims 2147483647 bytes"},
		"negative size": {mocks.Reply{Rewrite: replace("\xff\xff\xff\xfe")}, "claims -2 bytes"},
		"truncated": {mocks.Reply{HangUp: true, Rewrite: func(frame []byte) [][]byte {
			return [][]byte{frame[:len(frame)-3]}
		}}, io.ErrUnexpectedEOF.Error()},
		"short body": {mocks.Reply{Rewrite: func(frame []byte) [][]byte {
			binary.BigEndian.PutUint32(frame, 7)
			return [][]byte{frame[:11]}
		}}, "response is malformed"},
		"wrong correlation ID": {mocks.Reply{Rewrite: func(frame []byte) [][]byte {
			binary.BigEndian.PutUint32(frame[4:], 77)
			return [][]byte{frame}
		}}, "(?i)correlation ID"},
	}
	for name, fault := range faults {
		for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.InitProducerID} {
			if name == "short body" && key == kmsg.ApiVersions {
				continue // Sarama mends this by asking again in an older version.
			}
			t.Run(name+" for "+key.Name(), func(t *testing.T) {
				inBubble(t, func(f *fixture) {
					b, start := f.asyncBroker(), time.Now()
					f.on(key, only(0, fault.reply))
					_, err := b.Do(f.Context(), ping())
					require.Error(f, err)
					require.Regexp(f, fault.want, err.Error())
					require.Zero(f, time.Since(start), "the fault must not wait for a timeout")

					_, err = b.Do(f.Context(), ping())
					require.NoError(f, err)
				})
			})
		}
	}
}

func TestASilentHandshakeTimesOut(t *testing.T) {
	// Not in a bubble: sarama's handshake waits on a mutex, which stops that clock.
	f := newFixture(t)
	f.pipe.RequestTimeout = 20 * time.Millisecond
	f.conf.Metadata.Retry.Max = 0
	b := f.asyncBroker()
	f.on(kmsg.ApiVersions, only(0, mocks.Reply{Drop: true}))
	_, err := b.Do(f.Context(), ping())
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestAThrottleHoldsRequestsBackAndExtendsDeadlines(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.RequestTimeout = 500 * time.Millisecond
		pings := f.on(kmsg.InitProducerID, func(n int) mocks.Reply {
			return []mocks.Reply{{Delay: time.Millisecond, Throttle: time.Second}, {Delay: 1200 * time.Millisecond}, {}}[n]
		})
		b := f.asyncBroker()
		outcomes := f.sendPings(b, 2)
		require.NoError(f, (<-outcomes).err)
		require.False(f, b.Ready())

		late := f.sendPings(b, 1)
		time.Sleep(999 * time.Millisecond)
		require.Equal(f, 2, pings.seen())
		time.Sleep(time.Millisecond)
		require.Equal(f, 3, pings.seen())
		require.NoError(f, (<-outcomes).err)
		require.NoError(f, (<-late).err)
	})
}

type dialFunc func() (net.Conn, error)

func (d dialFunc) Dial(_, _ string) (net.Conn, error) { return d() }

func TestReconnectsBackOffWithJitterUpToALimit(t *testing.T) {
	inBubble(t, func(f *fixture) {
		refused := errors.New("connection refused")
		var down atomic.Bool
		f.conf.Metadata.Retry.Max = 0
		f.conf.Net.Proxy.Dialer = dialFunc(func() (net.Conn, error) {
			if down.Load() {
				return nil, refused
			}
			return f.broker.Dial("", "")
		})
		b := f.asyncBroker()
		down.Store(true)
		for _, millis := range []float64{0, 50, 100, 200, 400, 800, 1000, 1000} {
			start := time.Now()
			_, err := b.Do(f.Context(), ping())
			require.ErrorIs(f, err, refused)
			require.InDelta(f, millis, time.Since(start).Seconds()*1000, millis/5)
			synctest.Wait()
		}
		down.Store(false)
		_, err := b.Do(f.Context(), ping())
		require.NoError(f, err)
	})
}

func TestCloseInterruptsADial(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var slow atomic.Bool
		f.conf.Net.Proxy.Dialer = dialFunc(func() (net.Conn, error) {
			if slow.Load() {
				time.Sleep(time.Minute)
			}
			return f.broker.Dial("", "")
		})
		b := f.asyncBroker()
		slow.Store(true)
		outcomes := f.sendPings(b, 1)
		synctest.Wait()
		require.Equal(f, saramapipe.StateConnecting, b.State())
		start, open := time.Now(), f.broker.Connections()
		require.NoError(f, b.Close())
		require.Zero(f, time.Since(start))
		require.ErrorIs(f, (<-outcomes).err, saramapipe.ErrBrokerClosed)

		time.Sleep(2 * time.Minute)
		require.Equal(f, open, f.broker.Connections(), "the late connection must be closed")
	})
}

func TestAnIdleConnectionIsClosedAndComesBackAtOnce(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.IdleTimeout = time.Minute
		b := f.asyncBroker()
		require.Equal(f, saramapipe.StateDisconnected, b.State())
		refreshes := f.on(kmsg.Metadata, always(mocks.Reply{}))
		f.requireAnswers(f.sendPings(b, 1), 1)
		open := f.broker.Connections()

		time.Sleep(59 * time.Second)
		require.Equal(f, saramapipe.StateReady, b.State())
		time.Sleep(time.Second)
		require.Zero(f, refreshes.seen())
		require.Equal(f, saramapipe.StateDisconnected, b.State())
		require.Equal(f, open-1, f.broker.Connections())

		start := time.Now()
		_, err := b.Do(f.Context(), ping())
		require.NoError(f, err)
		require.Zero(f, time.Since(start))
	})
}

func TestCloseFailsEveryRequestOldestFirst(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxInFlight = 3
		pings := f.on(kmsg.InitProducerID, always(mocks.Reply{Drop: true}))
		b := f.asyncBroker()
		var order []int
		for i := range 6 {
			require.NoError(f, b.Send(f.Context(), ping(), func(_ kmsg.Response, err error) {
				assert.ErrorIs(f, err, saramapipe.ErrBrokerClosed)
				order = append(order, i)
			}))
		}
		require.Equal(f, 3, pings.seen())
		require.NoError(f, b.Close())
		require.Equal(f, []int{0, 1, 2, 3, 4, 5}, order)
		_, err := b.Do(f.Context(), ping())
		require.ErrorIs(f, err, saramapipe.ErrBrokerClosed)
	})
}

// A sender may hold a lock that the callbacks need.
func TestCloseRefusesSendersWithoutWaitingForCallbacks(t *testing.T) {
	for name, waitsFor := range map[string]int{"in flight": 0, "queued": 1} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.pipe.MaxInFlight = 1
				f.on(kmsg.InitProducerID, always(mocks.Reply{Drop: true}))
				b, refused := f.asyncBroker(), make(chan struct{})
				for i := range 2 {
					require.NoError(f, b.Send(f.Context(), ping(), func(kmsg.Response, error) {
						if i == waitsFor {
							<-refused
						}
					}))
				}
				synctest.Wait()
				go func() { _ = b.Close() }()
				synctest.Wait()

				ctx, cancel := context.WithTimeout(f.Context(), time.Second)
				defer cancel()
				err := b.Send(ctx, ping(), func(kmsg.Response, error) {})
				close(refused)
				require.ErrorIs(f, err, saramapipe.ErrBrokerClosed)
			})
		})
	}
}

func TestARequestCancelledInTheQueueIsNotSent(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxInFlight = 1
		pings := f.on(kmsg.InitProducerID, always(mocks.Reply{Delay: time.Second}))
		b := f.asyncBroker()
		first := f.sendPings(b, 1)
		ctx, cancel := context.WithTimeout(f.Context(), time.Millisecond)
		defer cancel()
		_, err := b.Do(ctx, ping())
		require.ErrorIs(f, err, context.DeadlineExceeded)
		f.requireAnswers(first, 1)
		require.Equal(f, 1, pings.seen())
	})
}

func TestCallbacksNeverOverlap(t *testing.T) {
	for _, second := range []string{"acks=0", "cancelled"} {
		inBubble(t, func(f *fixture) {
			f.pipe.MaxInFlight = 2
			b, release, ran := f.asyncBroker(), make(chan struct{}), make(chan error, 1)
			require.NoError(f, b.Send(f.Context(), ping(), func(kmsg.Response, error) { <-release }))
			synctest.Wait()

			ctx, request := f.Context(), kmsg.Request(&kmsg.ProduceRequest{Acks: 0})
			if second == "cancelled" {
				ctx, request = &endsInTheQueue{Context: ctx}, ping()
			}
			require.NoError(f, b.Send(ctx, request, func(_ kmsg.Response, err error) { ran <- err }))
			synctest.Wait()
			assert.Empty(f, ran, second)
			close(release)
			require.Equal(f, second == "cancelled", errors.Is(<-ran, context.Canceled))
		})
	}
}

// endsInTheQueue is a context that is cancelled once Send has checked it.
type endsInTheQueue struct {
	context.Context
	checked atomic.Bool
}

func (c *endsInTheQueue) Err() error {
	if c.checked.Swap(true) {
		return context.Canceled
	}
	return nil
}

// hungUpConn is a socket whose peer hangs up as the second request is written. Our own close
// overtakes that write.
type hungUpConn struct {
	deafConn
	writes int
	closed chan struct{}
}

func (c *hungUpConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

func (c *hungUpConn) Close() error { close(c.closed); return nil }

func (c *hungUpConn) Write(p []byte) (int, error) {
	if c.writes++; c.writes == 1 {
		return c.Conn.Write(p)
	}
	_ = c.Conn.Close()
	<-c.closed
	return 0, net.ErrClosed
}

// clientWith passes on another config than the one that the client itself uses.
type clientWith struct {
	sarama.Client
	conf *sarama.Config
}

func (c clientWith) Config() *sarama.Config { return c.conf }

func TestAHangUpIsNotHiddenByOurOwnClose(t *testing.T) {
	inBubble(t, func(f *fixture) {
		conf := *f.conf
		conf.ApiVersionsRequest = false
		conf.Net.Proxy.Dialer = dialFunc(func() (net.Conn, error) {
			conn, err := f.broker.Dial("", "")
			return &hungUpConn{deafConn: deafConn{conn}, closed: make(chan struct{})}, err
		})
		b, err := f.pipe.NewAsyncBroker(clientWith{f.client(), &conf}, mocks.BrokerID)
		require.NoError(f, err)
		defer func() { require.NoError(f, b.Close()) }()
		_, err = b.Do(f.Context(), ping())
		require.NoError(f, err)
		synctest.Wait()
		_, err = b.Do(f.Context(), ping())
		require.Equal(f, io.EOF, err)
	})
}

func TestManyGoroutinesEachGetTheirOwnAnswers(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.MaxInFlight = 5
		b := f.asyncBroker()
		var senders sync.WaitGroup
		for sender := range 20 {
			senders.Go(func() {
				for i := range 50 {
					name := fmt.Sprint(sender, "-", i)
					response, err := b.Do(f.Context(), &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}})
					if assert.NoError(f, err) {
						assert.Equal(f, name, *response.(*kmsg.MetadataResponse).Topics[0].Topic)
					}
				}
			})
		}
		senders.Wait()
	})
}

func TestVersionsAreLoweredToWhatTheBrokerKnows(t *testing.T) {
	inBubble(t, func(f *fixture) {
		b := f.asyncBroker()
		f.on(kmsg.ApiVersions, always(mocks.Reply{Response: &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{
			{ApiKey: kmsg.Metadata.Int16(), MinVersion: 4, MaxVersion: 9},
		}}}))
		for ceiling, want := range map[int16]int16{0: 9, 5: 5, 12: 9} {
			response, err := b.Do(f.Context(), &kmsg.MetadataRequest{Version: ceiling})
			require.NoError(f, err)
			require.Equal(f, want, response.GetVersion())
		}
		for _, request := range []kmsg.Request{&kmsg.MetadataRequest{Version: 3}, ping()} {
			_, err := b.Do(f.Context(), request)
			require.Equal(f, sarama.ErrUnsupportedVersion, err)
		}
	})
}

func TestAnswersToUnacknowledgedProducesAreIgnored(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.on(kmsg.Produce, always(mocks.Reply{Response: kmsg.NewPtrProduceResponse()}))
		b := f.asyncBroker()
		response, err := b.Do(f.Context(), &kmsg.ProduceRequest{Acks: 0})
		require.NoError(f, err)
		require.Nil(f, response)
		f.requireAnswers(f.sendPings(b, 1), 1)
	})
}

func TestNewAsyncBrokerNamesWhatIsWrong(t *testing.T) {
	inBubble(t, func(f *fixture) {
		client := f.client()
		_, err := f.pipe.NewAsyncBroker(client, 99)
		require.ErrorIs(f, err, sarama.ErrBrokerNotFound)
		require.NoError(f, client.Close())
		_, err = f.pipe.NewAsyncBroker(client, mocks.BrokerID)
		require.Equal(f, sarama.ErrClosedClient, err)
	})
}

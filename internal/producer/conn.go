package producer

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/telemetry/metrics"
)

// produceConn is the [protocol.Source] of a connection that carries records. It
// pulls requests from the loop, and encodes and decodes outside the loop's lock.
type produceConn struct {
	loop       *loop
	engineConn *engineConn
	broker     protocol.Conn
	// queue holds the requests other than Produce that need this very socket. They go first.
	queue cluster.Queue

	// Only the writer uses these.
	sockets   int       // that were dialled
	refusedAt time.Time // zero unless the latest could not be opened
	encoder   *protocol.ProduceEncoder
	metrics   *metrics.Produce
	following followerState

	// Only the reader uses this, or the writer once the reader has ended.
	decoder *protocol.ProduceDecoder
}

// newProduceConn runs under the loop's lock, and so must not block.
func newProduceConn(l *loop, conn *engineConn, implicitTxn bool) *produceConn {
	s := l.settings
	c := &produceConn{
		loop:       l,
		engineConn: conn,
		encoder:    protocol.NewProduceEncoder(s.Sarama, s.Codec, implicitTxn),
		metrics:    metrics.NewProduce(s.Metrics),
		decoder:    protocol.NewProduceDecoder(l.directory),
	}
	c.queue.Close(sarama.ErrNotConnected)
	c.broker = s.Connect(protocol.Endpoint{ID: conn.Broker, Address: c.address, Verify: c.verify, Question: l.directory.MemberQuestion}, c)
	c.queue.Wake = c.broker.Wake
	return c
}

func (c *produceConn) address(ctx context.Context) (string, error) {
	c.sockets++
	address, err := c.loop.directory.Address(c.engineConn.Broker)
	if !c.refusedAt.IsZero() && c.engineConn.Index == 0 { // The broker may limit connections, and records come first.
		c.loop.control.MakeRoom(ctx, address, c.refusedAt)
	}
	return address, err
}

// verify guards against an address having passed to another cluster. On the first socket to a
// broker that would cost a round trip more than sarama takes. On an extra connection, it also
// shows that the broker has room for one.
func (c *produceConn) verify(address string, early kmsg.Response, roundTrip protocol.RoundTrip) error {
	if c.sockets == 1 && c.engineConn.Index == 0 {
		return nil
	}
	return c.loop.directory.VerifyMember(address, early, roundTrip)
}

func (c *produceConn) Wanted() (wanted bool) {
	if c.queue.Wanted() {
		return true
	}
	c.loop.event(func(mono.Time) { wanted = c.engineConn.Wanted() })
	return wanted
}

func (c *produceConn) Next() (*protocol.Call, time.Time) {
	c.queue.Open() // before the engine can begin a read
	if call, _ := c.queue.Next(); call != nil {
		return call, time.Time{}
	}
	// Waking a writer puts it ahead of the sender that Input has just released. Short of
	// CPU, every record or two would then get a request. With an idle core this returns at once.
	if c.loop.inputBusy.Load() {
		runtime.Gosched()
	}
	var request *engineRequest
	var askAgain mono.Time
	c.loop.event(func(now mono.Time) { request, askAgain = c.loop.engine.Next(c.engineConn, now) })
	if request == nil {
		return nil, askAgain.Deadline()
	}
	var ended RequestEnded
	next := &protocol.Call{Request: c.encoder.Request(request.Batches)}
	next.Encoded = func(ok bool) { ended = c.requestEncoded(request, ok) }
	next.Done = func(response kmsg.Response, err error) { c.requestDone(request, next, ended, response, err) }
	if request.Upload {
		next.Release = func() (released bool, _ time.Time) {
			var askAgain mono.Time
			c.loop.event(func(now mono.Time) { released, askAgain = c.loop.engine.Release(request, now) })
			return released, askAgain.Deadline()
		}
	}
	return next, time.Time{}
}

// requestEncoded runs between a request's serialisation and its write. One that has failed
// there is never sent, and so counts as no request.
func (c *produceConn) requestEncoded(request *engineRequest, ok bool) (ended RequestEnded) {
	ended = func([]engine.PartitionResponse, time.Duration, error) {}
	if ok {
		c.metrics.RequestEncoded(c.encoder.Sizes())
		c.loop.observer.requestEncoded(request)
		if hook := c.loop.settings.OnRequest; hook != nil {
			ended = hook(c.engineConn.Broker, request.Batches)
		}
	}
	c.loop.event(func(now mono.Time) { c.loop.engine.OnEncoded(request, now) })
	if follower := c.loop.follower; follower != nil {
		follower.beforeWrite(c, request.Batches[0].Topic)
	}
	return ended
}

func (c *produceConn) requestDone(request *engineRequest, sent *protocol.Call, ended RequestEnded, response kmsg.Response, err error) {
	if follower := c.loop.follower; follower != nil {
		defer follower.requestEnded()
	}
	switch {
	case err != nil:
		ended(nil, 0, err)
		c.loop.event(func(now mono.Time) { c.loop.engine.OnLost(request, err, sent.MaybeWritten, now) })
	case response == nil:
		ended(nil, 0, nil)
		c.loop.event(func(now mono.Time) { c.loop.engine.OnWritten(request, now) })
	default:
		partitions := c.decoder.Decode(request.Batches, response.(*kmsg.ProduceResponse))
		// What lacks InitProducerId is no Kafka log but a proxy that forwards records one
		// by one, such as Envoy's mesh filter.
		if sent.Versions.Lists(kmsg.InitProducerID) {
			for i := range partitions {
				partitions[i].Atomic = true
			}
		}
		throttle := protocol.Throttle(response)
		if throttle > 0 {
			c.loop.observer.throttles.Add(1)
		}
		ended(partitions, throttle, nil)
		request.HandshakeRTT = sent.HandshakeRTT
		c.loop.onResponse(request, partitions, throttle, sent.ImplicitTxn)
	}
}

func (c *produceConn) Unreachable(cause error) {
	c.refusedAt = time.Now()
	c.queue.Close(cause)
	c.loop.event(func(now mono.Time) { c.loop.engine.OnUnreachable(c.engineConn, cause, now) })
}

func (c *produceConn) Disconnected(cause error, planned bool) {
	c.refusedAt, c.following.redialled = time.Time{}, true
	c.queue.Close(cause)
	c.loop.event(func(now mono.Time) {
		c.loop.engine.OnDisconnected(c.engineConn, planned, now)
		if c.engineConn.Index == 0 && errors.Is(cause, protocol.ErrIdle) { // The engine closes only the others.
			c.engineConn.OnIdleClose(now)
		}
	})
}

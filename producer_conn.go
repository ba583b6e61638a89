package saramapipe

import (
	"context"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/metrics"
	"github.com/saramapipe/saramapipe/internal/protocol"
)

// produceConn is the [requestSource] of an AsyncBroker that carries records. It
// pulls requests from the loop, and encodes and decodes outside the loop's lock. A broker's
// first one does so through a [link], which it shares with lookups.
type produceConn struct {
	loop       *loop
	engineConn *engineConn
	broker     *AsyncBroker

	// Only the writer uses these.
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
		encoder:    protocol.NewProduceEncoder(s.sarama, s.codec, implicitTxn),
		metrics:    metrics.NewProduce(s.metrics),
		decoder:    protocol.NewProduceDecoder(l.directory),
	}
	if conn.Index == 0 {
		c.broker = l.links.attach(c)
		return c
	}
	// On an extra connection, verifying also shows that the broker has room for one.
	address := func(context.Context) (string, error) { return l.directory.Address(conn.Broker) }
	c.broker = newSourcedBroker(s, endpoint{id: conn.Broker, address: address, verify: l.directory.VerifyMember, question: l.directory.MemberQuestion}, c)
	return c
}

func (c *produceConn) wanted() bool { return c.loop.hasWork(c.engineConn) }

func (c *produceConn) next() (*call, time.Time) {
	// Waking a writer puts it ahead of the sender that Input has just released. Short of
	// CPU, every record or two would then get a request. With a core to spare this returns at once.
	if c.loop.inputBusy.Load() {
		runtime.Gosched()
	}
	request, askAgain := c.loop.nextRequest(c.engineConn)
	if request == nil {
		return nil, askAgain
	}
	var info *RequestInfo
	next := &call{request: c.encoder.Request(request.Batches), transient: true}
	next.encoded = func() { info = c.requestEncoded(request) }
	next.done = func(response kmsg.Response, err error) { c.requestDone(request, next, info, response, err) }
	if request.Upload {
		next.release = func() (bool, time.Time) { return c.loop.releaseUpload(request) }
	}
	return next, time.Time{}
}

// requestEncoded runs between a request's serialisation and its write.
func (c *produceConn) requestEncoded(request *engineRequest) *RequestInfo {
	c.metrics.RequestEncoded(c.encoder.Sizes())
	info := c.loop.observer.requestEncoded(c.engineConn, request)
	c.loop.onEncoded(request)
	if follower := c.loop.follower; follower != nil {
		follower.beforeWrite(c, request.Batches[0].Topic)
	}
	return info
}

func (c *produceConn) requestDone(request *engineRequest, sent *call, info *RequestInfo, response kmsg.Response, err error) {
	if follower := c.loop.follower; follower != nil {
		defer follower.requestEnded()
	}
	switch {
	case err != nil:
		c.loop.observer.requestEnded(info, err)
		c.loop.onLost(request, err, sent.maybeWritten)
	case response == nil:
		c.loop.observer.requestEnded(info, nil)
		c.loop.onWritten(request)
	default:
		partitions := c.decoder.Decode(request.Batches, response.(*kmsg.ProduceResponse))
		// What lacks InitProducerId is no Kafka log but a proxy that forwards records one
		// by one, such as Envoy's mesh filter.
		if sent.versions.Lists(kmsg.InitProducerID) {
			for i := range partitions {
				partitions[i].Atomic = true
			}
		}
		c.loop.observer.requestAnswered(info, partitions, protocol.Throttle(response))
		request.HandshakeRTT = sent.handshakeRTT
		c.loop.onResponse(request, partitions, protocol.Throttle(response))
	}
}

func (c *produceConn) unreachable(cause error) {
	c.loop.onUnreachable(c.engineConn, cause)
}

func (c *produceConn) disconnected(planned bool) {
	c.following.redialled = true
	c.loop.onDisconnected(c.engineConn, planned)
}

package cluster

import (
	"context"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// Config is what all lookups of one producer share.
type Config struct {
	Sarama         *sarama.Config
	Directory      *Directory
	Control        *Control
	RequestTimeout time.Duration
	Log            logging.Logger
	Retries        *Retries // may be nil
	// ProduceQueues, if set, returns the queue of an open produce connection for each address
	// that has one. They are the last resort, for brokers that take no further connection.
	ProduceQueues func() map[string]*Queue
	// AvoidDials has a [Hedge] try those before it opens a connection. It is for a producer on the
	// user's client, where sarama's opens none of its own, and many may share a broker's limit.
	AvoidDials bool
}

// Ask sends a request that only one broker can answer, such as a coordinator. More will
// follow, so the connection stays for as long as any other would.
func (c Config) Ask(ctx context.Context, address string, request kmsg.Request) (_ kmsg.Response, handshakeRTT time.Duration, _ error) {
	r := c.Control.ask(ctx, route{address: address}, request, c.Control.idleTimeout)
	if r.err != nil && !r.written {
		if queue := c.produceQueues()[address]; queue != nil {
			r = c.askBehindRecords(ctx, queue, request)
		}
	}
	return r.response, r.roundTrip, r.err
}

func (c Config) produceQueues() map[string]*Queue {
	if c.ProduceQueues == nil {
		return nil
	}
	return c.ProduceQueues()
}

// askBehindRecords bounds the wait in the queue too, since the connection's writer may itself
// be waiting for a lookup.
func (c Config) askBehindRecords(ctx context.Context, queue *Queue, request kmsg.Request) reply {
	ctx, cancel := context.WithTimeout(ctx, c.RequestTimeout)
	defer cancel()
	return queue.ask(ctx, request)
}

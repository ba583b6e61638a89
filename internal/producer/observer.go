package producer

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// observer turns what a producer does into counts and log lines.
type observer struct {
	log     logging.Logger
	lookups cluster.Retries

	succeeded, notWritten, unknown          atomic.Int64
	requests, batches, sentBytes, throttles atomic.Int64

	// The loop's lock guards these.
	producerIDErr    error // the latest failure of InitProducerId
	unnumberedLogged bool
}

// RequestHook is called when a Produce request has been encoded.
type RequestHook func(broker int32, batches []protocol.Batch) RequestEnded

// RequestEnded takes a request's outcome. partitions is empty unless there was a response.
type RequestEnded func(partitions []engine.PartitionResponse, throttle time.Duration, err error)

// Counts are totals since the producer was made.
type Counts struct {
	// Each message is in one of these, so that no difference between them can fall.
	Succeeded, NotWritten, Unknown          int64
	Requests, Batches, SentBytes, Throttles int64
}

func (o *observer) counts() Counts {
	return Counts{
		Succeeded: o.succeeded.Load(), NotWritten: o.notWritten.Load(), Unknown: o.unknown.Load(),
		Requests: o.requests.Load(), Batches: o.batches.Load(), SentBytes: o.sentBytes.Load(), Throttles: o.throttles.Load(),
	}
}

var eventLines = [...]struct {
	level slog.Level
	text  string
}{
	engine.EventRetry:      {slog.LevelWarn, "retrying"},
	engine.EventRecovered:  {slog.LevelInfo, "the partition takes messages again"},
	engine.EventEpochBump:  {slog.LevelWarn, "restarting the partition's sequence numbers"},
	engine.EventUnnumbered: {slog.LevelWarn, "the broker refuses numbered batches for this partition"},
	engine.EventReadBack:   {slog.LevelInfo, "the topic's log can be read, so its partitions keep as many batches in flight as the link needs"},
	engine.EventNoReadBack: {slog.LevelInfo, "the topic's log is not read, so its partitions keep to five batches in flight"},
}

// effects runs under the loop's lock.
func (o *observer) effects(fx *engine.Effects[message.Message]) {
	for i := range fx.Events {
		event := &fx.Events[i]
		attrs := append(logging.KnownBroker(event.Broker), logging.Topic(event.Topic), logging.Partition(event.Partition))
		switch event.Kind {
		case engine.EventReadBack, engine.EventNoReadBack:
			attrs = appendCause([]slog.Attr{logging.Topic(event.Topic)}, event.Err, "")
		case engine.EventRecovered:
			attrs = append(attrs, slog.Duration("after", mono.Since(event.Since).Round(time.Millisecond)))
		default:
			attrs = appendCause(attrs, event.Err, event.BrokerMessage)
		}
		o.log.Log(eventLines[event.Kind].level, eventLines[event.Kind].text, attrs...)
	}
	if fx.Unnumbered && !o.unnumberedLogged {
		o.unnumberedLogged = true
		o.log.Failure("the cluster has given no producer ID, or refuses numbered batches; "+
			"meanwhile each partition sends one batch at a time, and a retry can duplicate it", o.producerIDErr)
	}
}

// result comes before the callbacks of its records.
func (o *observer) result(result *engineResult) {
	count := int64(len(result.Records))
	if result.Err == nil {
		o.succeeded.Add(count)
		return
	}
	failed, text := &o.notWritten, "messages failed"
	if result.MaybeWritten {
		failed, text = &o.unknown, "messages failed, but may be in the log"
	}
	failed.Add(count)
	msg, brokerMessage := result.Records[0].Message.Source, ""
	attrs := []slog.Attr{logging.Topic(msg.Topic)}
	if origin := result.Origin; origin != nil { // Otherwise it may not have been given a partition.
		attrs, brokerMessage = append(logging.KnownBroker(origin.Broker), attrs[0], logging.Partition(msg.Partition)), origin.BrokerMessage
	}
	o.log.Log(slog.LevelError, text, appendCause(append(attrs, slog.Int64("messages", count)), result.Err, brokerMessage)...)
}

func (o *observer) requestEncoded(request *engineRequest) {
	bytes := 0
	for i := range request.Batches {
		bytes += request.Batches[i].Stored
	}
	o.requests.Add(1)
	o.batches.Add(int64(len(request.Batches)))
	o.sentBytes.Add(int64(bytes))
}

func appendCause(attrs []slog.Attr, cause error, brokerMessage string) []slog.Attr {
	attrs = append(attrs, logging.Cause(cause)...)
	if brokerMessage != "" {
		attrs = append(attrs, slog.String("broker_message", brokerMessage))
	}
	return attrs
}

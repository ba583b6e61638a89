package producer

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// observer turns what a producer does into counts, log lines and calls of the user's hooks.
type observer struct {
	log       logging.Logger
	onRequest func(RequestInfo) // may be nil
	lookups   cluster.Retries

	succeeded, notWritten, unknown          atomic.Int64
	requests, batches, sentBytes, throttles atomic.Int64

	// The loop's lock guards these.
	producerIDErr    error // the latest failure of InitProducerId
	unnumberedLogged bool
}

// RequestInfo is one Produce request and its outcome.
type RequestInfo struct {
	Broker             int32
	Start              time.Time
	Duration, Throttle time.Duration
	Err                error
	Batches            []BatchInfo
}

// BatchInfo is one attempt to write a batch.
type BatchInfo struct {
	Topic         string
	Partition     int32
	Messages      int
	Bytes         int
	Err           error
	BrokerMessage string
}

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

// requestEncoded returns what the request's end needs for the hook, or nil without one.
func (o *observer) requestEncoded(conn *engineConn, request *engineRequest) *RequestInfo {
	bytes := 0
	for i := range request.Batches {
		bytes += request.Batches[i].Stored
	}
	o.requests.Add(1)
	o.batches.Add(int64(len(request.Batches)))
	o.sentBytes.Add(int64(bytes))
	if o.onRequest == nil {
		return nil
	}
	info := &RequestInfo{Broker: conn.Broker, Start: time.Now(), Batches: make([]BatchInfo, len(request.Batches))}
	for i := range request.Batches {
		b := &request.Batches[i]
		info.Batches[i] = BatchInfo{Topic: b.Topic, Partition: b.Partition, Messages: len(b.Records), Bytes: b.Stored}
	}
	return info
}

func (o *observer) requestAnswered(info *RequestInfo, partitions []engine.PartitionResponse, throttle time.Duration) {
	if throttle > 0 {
		o.throttles.Add(1)
	}
	if info == nil {
		return
	}
	info.Throttle = throttle
	for i := range partitions {
		info.Batches[i].Err, info.Batches[i].BrokerMessage = partitions[i].Err, partitions[i].Message
	}
	o.requestEnded(info, nil)
}

func (o *observer) requestEnded(info *RequestInfo, err error) {
	if info == nil {
		return
	}
	info.Duration, info.Err = time.Since(info.Start), err
	if err != nil {
		for i := range info.Batches {
			info.Batches[i].Err = err
		}
	}
	panics.Handle(func() { o.onRequest(*info) })
}

func appendCause(attrs []slog.Attr, cause error, brokerMessage string) []slog.Attr {
	attrs = append(attrs, logging.Cause(cause)...)
	if brokerMessage != "" {
		attrs = append(attrs, slog.String("broker_message", brokerMessage))
	}
	return attrs
}

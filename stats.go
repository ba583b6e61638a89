package saramapipe

import (
	"context"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

// Pipelined is what the sarama-style producers offer beyond sarama's
// interfaces. Sarama's own producers lack it, and so do wrappers such as those
// for tracing, so ask for it with a checked type assertion.
type Pipelined interface {
	// Flush is [Producer.Flush]. On an AsyncProducer, a result counts as
	// delivered once it has been received from its channel.
	Flush(ctx context.Context) error
	// Resume is [Producer.Resume]. On an AsyncProducer, another goroutine must be
	// receiving the results meanwhile.
	Resume(ctx context.Context, topic string, partition int32) error
	// Shutdown is [Producer.Shutdown]. On an AsyncProducer it leaves the results
	// to their readers, and they stay readable until the channels close. On a
	// SyncProducer it also waits for the calls that have yet to find room.
	Shutdown(ctx context.Context) error
	// Stats is [Producer.Stats].
	Stats() Stats
}

// Stats is a snapshot of a producer.
//
// Once a second, some of it is also copied into sarama's MetricRegistry. Producers that
// share a registry add up there, except that the round trip is their longest.
//
//	pipeline-buffered-bytes                    gauge    BufferedBytes
//	pipeline-retries                           counter  Retries
//	pipeline-epoch-bumps                       counter  EpochBumps
//	pipeline-window-for-broker-<id>            gauge    Window, over the broker's connections
//	pipeline-round-trip-in-us-for-broker-<id>  gauge    BaseRTT
//	pipeline-timeouts                          counter  Timeouts, over all connections
//	pipeline-reconnects                        counter  Reconnects, over all connections
type Stats struct {
	// BufferedMessages have been accepted and not yet reported. BufferedBytes is
	// what they count towards MaxBufferedBytes. Both leave out what Input has only
	// just taken, so wait for results with Flush.
	BufferedMessages int
	BufferedBytes    int
	// Numbered says that batches carry sequence numbers: the producer has a producer ID,
	// and no partition refuses it. Otherwise a retry can duplicate a batch, and a [Strict]
	// partition sends one at a time.
	Numbered bool
	// Succeeded and Failed count the messages that have been reported. Unknown counts
	// those of the failed ones that may be in the log; see [ErrOutcomeUnknown].
	Succeeded, Failed, Unknown int64
	// Requests counts the Produce requests. Batches counts the batches in them, and
	// SentBytes is their size after compression. All three include retries.
	Requests, Batches, SentBytes int64
	// Throttles counts the Produce responses that asked for a pause.
	Throttles int64
	// Retries counts the batches that were sent again.
	Retries int64
	// EpochBumps counts the times that a partition restarted its sequence
	// numbers, after a failed batch left a gap, a broker lost records or a topic was created again.
	EpochBumps int64
	// UploadsReleased counts the batches that went ahead on a spare connection to pass the
	// TCP window, and were completed in their turn. UploadsTakenBack counts those that were
	// not, and so were never written.
	UploadsReleased, UploadsTakenBack int64
	// Brokers lists the brokers that records have been sent to, by ID. Broker -1 comes last
	// while records wait on retries for a leader, their topic or a transaction's coordinator.
	Brokers []BrokerStats
	// Connections lists the produce connections, by broker.
	Connections []ConnectionStats
	// Topics lists the topics that have been given messages, by name.
	Topics []TopicStats
	// Troubled lists the partitions that are failing or slowed down, by topic and number.
	Troubled []PartitionStats
	// Advice lists the settings that have cost this producer what pipelining gains.
	Advice []Advice
}

// Advice names a setting for which most records, over two seconds and ten responses or more,
// have waited at least a fifth of a round trip, or a buffer too small for the link. It is logged
// once, at level Info, and stays listed. A setting that does no harm on this link and under this
// load gets none.
type Advice struct {
	// Setting is a field of [Config] or of sarama.Config, such as "Producer.Flush.Frequency".
	Setting string
	// Reason says what was measured, and what to change. Its wording may change.
	Reason string
	// Seen is when that was last so.
	Seen time.Time
}

// PartitionStats is a snapshot of a partition in trouble. It is listed from a failure
// until a batch is acknowledged, or until it has had no messages or failures for a
// minute, and for as long as Unnumbered or Stopped holds.
type PartitionStats struct {
	Topic string
	// Partition is -1 while the lookup of the topic's partitions is being retried, and for
	// a topic that is stopped as a whole. Messages is then 0.
	Partition int32
	// Broker is the ID of its leader, or -1 if it has none.
	Broker int32
	// Messages are queued or in flight.
	Messages int
	// Err is its latest failure, or nil if a batch has been acknowledged since. Reason
	// is the text of Err, with the broker's own message.
	Err    error `json:"-"`
	Reason string
	// Since is the time of the first failure of this run.
	Since time.Time `json:",omitzero"`
	// Unnumbered says that the broker refuses its sequence numbers, so that it sends one
	// batch at a time and a retry can duplicate it.
	Unnumbered bool
	// Stopped says that it waits for [Producer.Resume]. Err is then the failure that stopped it.
	Stopped bool
}

// TopicStats is a snapshot of a topic.
type TopicStats struct {
	Topic    string
	ReadBack ReadBack
	// Reason says why reading is unavailable.
	Reason string
}

// ReadBack is whether the producer reads a topic's log to learn what became of batches whose
// responses were lost. Only then may a partition have more than five batches in flight.
type ReadBack int

const (
	// ReadBackUntried means that the topic has had no need for it yet.
	ReadBackUntried ReadBack = iota
	// ReadBackAvailable means that one of the producer's own batches has been read back.
	ReadBackAvailable
	// ReadBackUnavailable means that the log may not or cannot be read. Unless a setting is the
	// cause, the producer asks again within five minutes if it has need to.
	ReadBackUnavailable
)

// BrokerStats is a snapshot of the traffic to one broker.
type BrokerStats struct {
	// Broker is the broker's ID.
	Broker int32
	// Limit is what holds its records back, if anything does.
	Limit Limit
}

// Limit is what has kept a broker's records from going faster over the last
// second or two.
type Limit int

const (
	// LimitNone means that records leave about as fast as they come.
	LimitNone Limit = iota
	// LimitWindow means that MaxInFlight requests are on the link, and that the
	// broker could take more.
	LimitWindow
	// LimitBroker means that records wait for the broker, its replication or the
	// network, or that it does not answer.
	LimitBroker
	// LimitBuffer means that senders meet MaxBufferedBytes while this broker could
	// take more: the buffer is small for the link, another broker's records fill
	// it, or results are read too slowly.
	LimitBuffer
	// LimitThrottle means that the broker is enforcing a quota, or has in the last five minutes.
	LimitThrottle
	// LimitRetry means that records wait for another attempt. [Stats.Troubled] says why.
	LimitRetry
	// LimitPrice means that records are held back to save requests or stored bytes, as
	// Prefer or MaxRequestRate asks. It is usual for a steady stream.
	LimitPrice
)

// ConnectionStats is a snapshot of one produce connection.
type ConnectionStats struct {
	// Broker is the ID of the broker that it leads to.
	Broker int32
	// State is where the connection stands.
	State ConnectionState
	// Window is the number of requests that may be in flight at present. It is
	// 0 on a connection that has been given up as needless.
	Window int
	// InFlight is the number of requests that await a response.
	InFlight int
	// BaseRTT is the round trip of a request that waits for no other.
	BaseRTT time.Duration
	// Reconnects counts the times that connecting or the connection failed, and
	// Timeouts those of them that were due to a timeout.
	Reconnects, Timeouts int64
}

var engineLimits = [...]Limit{
	engine.LimitNone: LimitNone, engine.LimitWindow: LimitWindow, engine.LimitBroker: LimitBroker,
	engine.LimitThrottle: LimitThrottle, engine.LimitPrice: LimitPrice, engine.LimitRetry: LimitRetry,
}

var readBackStates = [...]ReadBack{
	engine.ReadBackUntried: ReadBackUntried, engine.ReadBackAvailable: ReadBackAvailable, engine.ReadBackUnavailable: ReadBackUnavailable,
}

// Stats returns a snapshot of the producer.
func (p *Producer) Stats() Stats {
	s := p.core.Snapshot()
	stats := Stats{
		BufferedMessages: s.BufferedMessages, BufferedBytes: s.BufferedBytes, Numbered: s.Numbered,
		Succeeded: s.Succeeded, Failed: s.NotWritten + s.Unknown, Unknown: s.Unknown,
		Requests: s.Requests, Batches: s.Batches, SentBytes: s.SentBytes, Throttles: s.Throttles,
		Retries: s.Retries, EpochBumps: s.EpochBumps, UploadsReleased: s.UploadsReleased, UploadsTakenBack: s.UploadsTakenBack,
	}
	for _, b := range s.Brokers {
		broker := BrokerStats{Broker: b.ID, Limit: engineLimits[b.Limit]}
		if b.BufferFull {
			broker.Limit = LimitBuffer
		}
		stats.Brokers = append(stats.Brokers, broker)
	}
	for _, c := range s.Conns {
		stats.Connections = append(stats.Connections, ConnectionStats{
			Broker: c.Broker, State: ConnectionState(c.State), Window: c.Window, InFlight: c.InFlight, BaseRTT: c.BaseRTT,
			Reconnects: c.Failures, Timeouts: c.Timeouts,
		})
	}
	for _, t := range s.ReadBacks {
		stats.Topics = append(stats.Topics, TopicStats{Topic: t.Topic, ReadBack: readBackStates[t.State], Reason: producer.Reason(t.Err, "")})
	}
	for _, t := range s.Troubles {
		stats.Troubled = append(stats.Troubled, PartitionStats{
			Topic: t.Topic, Partition: t.Partition, Broker: t.Broker, Messages: t.Records,
			Err: t.Err, Reason: producer.Reason(t.Err, t.BrokerMessage), Since: t.Since.Wall(), Unnumbered: t.Unnumbered, Stopped: t.Stopped,
		})
	}
	for _, f := range s.Advice {
		stats.Advice = append(stats.Advice, Advice{Setting: f.Setting, Reason: f.Reason, Seen: f.Seen.Wall()})
	}
	return stats
}

// Hooks are the functions that a producer calls as it works, for metrics and traces of
// your own. Any of them may be nil. They are read when the producer is made.
type Hooks struct {
	// OnRequest is called when a Produce request has ended, before its outcome is reported
	// for any message. It runs on the connection's goroutines, for several connections at
	// once, and holds its own up. So it must be quick, and of the producer's methods it may
	// call only Stats and TryProduce.
	OnRequest func(RequestInfo)
}

// RequestInfo is one Produce request and its outcome. The hook may keep it.
type RequestInfo struct {
	// Broker is the broker's ID.
	Broker int32
	// Start is when the request had been encoded. Duration lasts from then until its response
	// or failure, or with NoResponse until it was written. For a batch that was uploaded
	// early, it includes the wait for its turn.
	Start    time.Time
	Duration time.Duration
	// Throttle is the pause that the broker asked for.
	Throttle time.Duration
	// Err says why there was no response. What the broker refused is in Batches.
	Err error
	// Batches has one entry for each partition in the request.
	Batches []BatchInfo
}

// BatchInfo is one attempt to write a batch.
type BatchInfo struct {
	Topic     string
	Partition int32
	Messages  int
	// Bytes is its size after compression.
	Bytes int
	// Err is the broker's error code for this attempt, or else the request's Err. The batch
	// may yet succeed on a retry. BrokerMessage is the broker's own explanation, if any.
	Err           error
	BrokerMessage string
}

// onRequest describes each request for OnRequest, or is nil.
func (h *Hooks) onRequest() producer.RequestHook {
	if h == nil || h.OnRequest == nil {
		return nil
	}
	hook := h.OnRequest
	return func(broker int32, batches []protocol.Batch) producer.RequestEnded {
		info := RequestInfo{Broker: broker, Start: time.Now(), Batches: make([]BatchInfo, len(batches))}
		for i := range batches {
			b := &batches[i]
			info.Batches[i] = BatchInfo{Topic: b.Topic, Partition: b.Partition, Messages: len(b.Records), Bytes: b.Stored}
		}
		return func(partitions []engine.PartitionResponse, throttle time.Duration, err error) {
			info.Duration, info.Throttle, info.Err = time.Since(info.Start), throttle, err
			for i := range info.Batches {
				info.Batches[i].Err = err
			}
			for i := range partitions {
				info.Batches[i].Err, info.Batches[i].BrokerMessage = partitions[i].Err, partitions[i].Message
			}
			panics.Handle(func() { hook(info) })
		}
	}
}

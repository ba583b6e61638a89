package saramapipe

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/dial/socket"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
	"github.com/saramapipe/saramapipe/internal/telemetry/metrics"
)

// Ordering says what a producer promises about the order of a partition's records.
type Ordering int

const (
	// Strict keeps each partition in order through every retry, without duplicates.
	Strict Ordering = iota
	// Relaxed lets one partition use all of its broker's connections at once.
	// Records may then be reordered, and a retry can duplicate them. It cannot be
	// combined with Producer.Idempotent.
	Relaxed
	// Gapless is Strict for outboxes and change streams: a partition's log holds a prefix
	// of what was sent to it, and the successes are a prefix of that. Its results come in
	// order. After a failure, its later messages fail with a [StoppedError] until
	// [Producer.Resume]. A message that fails without a partition stops its whole topic,
	// and so does one that is not accepted because the buffer is full or a context has ended.
	//
	// It needs Producer.RequiredAcks = WaitForAll, and cannot be combined with transactions.
	// A constructor that would return sarama's own producer returns an error instead.
	//
	// Batches that are in flight behind a failed one are refused by the broker, for their
	// sequence numbers. They can be written if it forgets the producer just then, as Kafka
	// does when records have timestamps older than producer.id.expiration.ms. So they can
	// on other brokers that write part of a batch which they refuse, or count its sequence
	// numbers. Even then they do not succeed: their error also matches [ErrOutcomeUnknown].
	// Nothing makes up for acknowledged records that the cluster itself loses.
	Gapless
)

// AllPartitions stands for every partition of a topic, in [Producer.Resume] and [StoppedError].
const AllPartitions = engine.AllPartitions

// Preference says how much the producer may spend to save latency. Sending sooner takes
// more requests, which cost broker CPU, and smaller batches, which compress less well.
// No preference delays a full batch.
type Preference int

const (
	// Balanced lets a record wait for a fraction of a round trip, to share its request with
	// others. It aims to keep the stored bytes within 1.5 times sarama's.
	Balanced Preference = iota
	// LowLatency sends as many requests as the link and the broker take. Small
	// batches compress badly, so a topic can take several times the space.
	LowLatency
	// LowCost aims for no more requests than sarama, and for stored bytes within
	// 1.1 times sarama's. Only full batches are pipelined.
	LowCost
)

var flowPreferences = [...]flow.Prefer{Balanced: flow.Balanced, LowLatency: flow.LowLatency, LowCost: flow.LowCost}

// Config holds the settings that sarama.Config has no place for. The zero
// value of each field is its default. Its constructor methods have the
// signatures of sarama's functions of the same names.
//
// A Config can be decoded from JSON, YAML or the like, and checked with [Config.Validate].
// Ordering and Prefer are read from their names. The format of a duration is the decoder's:
// encoding/json takes nanoseconds.
type Config struct {
	// Enable turns pipelining on. Without it, the four sarama-style
	// constructors return sarama's own producers, and log which of the other
	// settings are set and so have no effect.
	Enable bool

	// MaxInFlight is the most requests that may await a response on one
	// connection. The producer uses fewer if the link needs fewer. It replaces
	// Net.MaxOpenRequests. The default is 32.
	MaxInFlight int

	// Connections fixes the number of produce connections to each broker, among
	// which its partitions are shared out. By default there is one, and under a
	// backlog up to 16, for as long as they raise throughput. Lookups, such as those
	// for metadata, have one more connection, which closes when it is idle.
	Connections int

	// EarlyUploads speeds up one ordered partition that is held back by its TCP window.
	// The next full batches are sent ahead on spare connections, each without its last byte.
	// That byte follows when the batch before has been acknowledged.
	//
	// A broker holds up to 32 MiB of such unfinished requests for each producer, in memory
	// that all its clients share. If queued.max.request.bytes leaves no room for that, its
	// other clients have to wait. So set this only if that limit is unset, or large enough.
	EarlyUploads bool

	// Ordering is [Strict] by default.
	Ordering Ordering

	// DisableSequencing keeps the producer from asking for a producer ID, which
	// saves brokers the state that they keep for each. Under [Strict] a partition
	// then has one batch in flight, and a retry can duplicate it, as in sarama. It
	// cannot be combined with Producer.Idempotent.
	DisableSequencing bool

	// DisableReadBack keeps the producer from ever sending a Fetch. By default, when a
	// response is lost and the login has READ on the topic, the producer reads batch headers
	// to learn what was stored. Without reading, a partition keeps to five batches in flight.
	DisableReadBack bool

	// RequestTimeout is the time from a request's write to its response, after
	// which its connection is closed. Throttling extends it. Keep it above
	// Producer.Timeout. The default is Net.ReadTimeout.
	RequestTimeout time.Duration

	// DeliveryTimeout is the time from a message's acceptance to its result,
	// after which it fails with [ErrDeliveryTimeout]. Messages that were sent in one batch
	// fail with the oldest. Once a backlog has made messages fail, those that could not be
	// answered in the time that they have left fail at once, unsent. By default there is
	// no limit but Producer.Retry.Max.
	DeliveryTimeout time.Duration

	// MaxBufferedBytes bounds the messages that are queued, in flight or waiting
	// to be reported. At the limit, senders block. The default is 64 MiB.
	//
	// A message counts as its ByteSize, plus 448 bytes, plus 48 for each header. A key or
	// value with an Encoder of your own counts twice. The message that crosses the limit is let in.
	//
	// Outside this limit, a producer holds up to 10 MiB of empty batches, 128 KiB of messages
	// that are being reported, 2 KiB for each partition, and about 2 MiB for each connection
	// that is sending, or 16 MiB more while it reads a topic after a fault. A connection that is
	// compressing also borrows up to 5 MiB for a batch of 1 MB; with zstd, 8 MiB from level 6
	// and 40 MiB from level 10.
	MaxBufferedBytes int

	// MaxPartitionBytes bounds one partition's share of MaxBufferedBytes, so
	// that a dead broker cannot stall the others. Messages beyond it fail with
	// [ErrBufferFull]. By default there is no such limit.
	MaxPartitionBytes int

	// IdleTimeout is how long an unused connection stays open. Keep it below
	// the idle limit of the broker and of any load balancer on the way. The
	// default is 3 minutes.
	IdleTimeout time.Duration

	// ReconnectBackoff is the pause before a broker is dialled again. It doubles
	// with each failure up to MaxReconnectBackoff, and varies by a fifth either
	// way. The defaults are 50 ms and 1 s. If both are left zero, a producer dials
	// for each retry, as sarama does, so that Producer.Retry sets the pace.
	ReconnectBackoff    time.Duration
	MaxReconnectBackoff time.Duration

	// SendBufferBytes sets the size of each socket's send buffer. By default the
	// operating system tunes it.
	SendBufferBytes int

	// Prefer is [Balanced] by default.
	Prefer Preference

	// MaxRequestRate bounds the Produce requests a second, over all brokers, for
	// clusters that bill or ration them. It holds back full batches too, and a request
	// carries about 1 MB at most. By default there is no limit.
	MaxRequestRate int

	// Logger gets the producer's retries, throttles, fallbacks, lost connections and
	// failed messages, with repeats folded. By default the lines go to sarama.Logger
	// and sarama.DebugLogger, with the prefix "saramapipe:".
	//
	// A line that repeats is written every 10 seconds, with repeats=N. Beyond ten partitions
	// or brokers with the same trouble, the others share one line, with similar=N.
	//
	// The handler runs on a goroutine of its own, so it may be slow, and may send to this
	// producer. It must not call Shutdown or Close. Beyond 1,000 waiting lines, new ones are
	// dropped and counted.
	Logger *slog.Logger `json:"-" yaml:"-" toml:"-" xml:"-"`

	// Hooks are called as the producer works. By default there are none.
	Hooks *Hooks `json:"-" yaml:"-" toml:"-" xml:"-"`
}

// Ceilings that keep a mistyped setting from exhausting memory or sockets.
const (
	maxInFlightLimit = 1 << 16
	connectionsLimit = 256
)

// handsToSarama reports whether the sarama-style constructors return sarama's
// own producer, and logs what is lost by that. Gapless is never given up. conf may be nil.
func (c Config) handsToSarama(conf *sarama.Config) (bool, error) {
	if c.Enable && (conf == nil || canPipeline(conf)) {
		return false, nil
	}
	if c.Ordering == Gapless {
		return false, configError("Gapless ordering needs Enable and a Version of at least 0.11, since sarama's own producer does not keep it")
	}
	log := logging.Logger{To: c.Logger}
	if c.Enable {
		log.Printf("Version %v is below 0.11, so sarama's own producer is used, without pipelining", conf.Version)
	}
	if names := c.pipelineSettings(); len(names) > 0 {
		text := "sarama's own producer is used, so these settings have no effect"
		if c.DeliveryTimeout > 0 {
			text += ", and only Producer.Retry bounds how long a message may take"
		}
		log.Log(slog.LevelWarn, text, slog.String("settings", strings.Join(names, ",")))
	}
	return true, nil
}

// pipelineSettings names the fields that are set, of those that only a pipelined producer reads.
func (c Config) pipelineSettings() (names []string) {
	c.Enable, c.Logger = false, nil
	fields := reflect.ValueOf(c)
	for i := range fields.NumField() {
		if !fields.Field(i).IsZero() {
			names = append(names, fields.Type().Field(i).Name)
		}
	}
	return names
}

// settings is a valid Config with its defaults filled in, beside sarama's.
type settings struct {
	Config
	sarama  *sarama.Config
	log     logging.Logger
	metrics *metrics.Registry
	// readTimeouts is shared by the connections that have a [socket.ReadGate].
	readTimeouts socket.ReadTimeouts

	// For a producer only:
	codec *recordbatch.Codec
}

// resolve checks what a connection needs of both configs.
func (c Config) resolve(conf *sarama.Config) (*settings, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	if conf.Net.Proxy.Enable && conf.Net.Proxy.Dialer == nil {
		return nil, configError("Net.Proxy.Enable needs a Net.Proxy.Dialer")
	}
	c = c.withDefaults()
	if c.RequestTimeout == 0 {
		c.RequestTimeout = conf.Net.ReadTimeout
		if err := checkDuration("Net.ReadTimeout", c.RequestTimeout); err != nil {
			return nil, cmp.Or(conf.Validate(), err) // What sarama refuses too is refused in its words.
		}
	}
	copied := *conf // The user may go on to change it for another producer.
	return &settings{Config: c, sarama: &copied, log: logging.New(c.Logger), metrics: metrics.NewRegistry(conf.MetricRegistry)}, nil
}

// withDefaults fills in the defaults that do not come from sarama's config.
func (c Config) withDefaults() Config {
	c.MaxInFlight = cmp.Or(c.MaxInFlight, 32)
	c.MaxBufferedBytes = cmp.Or(c.MaxBufferedBytes, 64<<20)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 3*time.Minute)
	c.MaxReconnectBackoff = cmp.Or(c.MaxReconnectBackoff, max(time.Second, c.ReconnectBackoff))
	c.ReconnectBackoff = cmp.Or(c.ReconnectBackoff, min(50*time.Millisecond, c.MaxReconnectBackoff))
	return c
}

// Validate returns a sarama.ConfigurationError that names the first setting which is
// out of range or contradicts another, whether or not Enable is set. A duration is zero or
// at least a millisecond. The constructors call it, and also refuse what contradicts their
// sarama.Config.
func (c Config) Validate() error {
	err := cmp.Or(
		notNegative("MaxInFlight", c.MaxInFlight),
		notNegative("Connections", c.Connections),
		checkDuration("RequestTimeout", c.RequestTimeout),
		checkDuration("DeliveryTimeout", c.DeliveryTimeout),
		notNegative("MaxBufferedBytes", c.MaxBufferedBytes),
		notNegative("MaxPartitionBytes", c.MaxPartitionBytes),
		checkDuration("IdleTimeout", c.IdleTimeout),
		checkDuration("ReconnectBackoff", c.ReconnectBackoff),
		checkDuration("MaxReconnectBackoff", c.MaxReconnectBackoff),
		notNegative("SendBufferBytes", c.SendBufferBytes),
		notNegative("MaxRequestRate", c.MaxRequestRate),
	)
	switch c = c.withDefaults(); {
	case err != nil:
		return err
	case c.MaxInFlight > maxInFlightLimit:
		return configError("MaxInFlight must be at most %d, not %d", maxInFlightLimit, c.MaxInFlight)
	case c.Connections > connectionsLimit:
		return configError("Connections must be at most %d, not %d", connectionsLimit, c.Connections)
	case c.Ordering < Strict || c.Ordering > Gapless:
		return configError("Ordering must be Strict, Relaxed or Gapless, not %d", c.Ordering)
	case c.Prefer < Balanced || c.Prefer > LowCost:
		return configError("Prefer must be Balanced, LowLatency or LowCost, not %d", c.Prefer)
	case c.MaxPartitionBytes > c.MaxBufferedBytes:
		return configError("MaxPartitionBytes (%d) must not exceed MaxBufferedBytes (%d)",
			c.MaxPartitionBytes, c.MaxBufferedBytes)
	case c.ReconnectBackoff > c.MaxReconnectBackoff:
		return configError("ReconnectBackoff (%v) must not exceed MaxReconnectBackoff (%v)",
			c.ReconnectBackoff, c.MaxReconnectBackoff)
	}
	return nil
}

// resolveForProducer also checks what producing needs.
func (c Config) resolveForProducer(conf *sarama.Config) (*settings, error) {
	if c.ReconnectBackoff == 0 && c.MaxReconnectBackoff == 0 {
		// Retry backoffs space the dials, except those of a Relaxed connection that others stand in for.
		if c.MaxReconnectBackoff = retry.ShortPause; c.Ordering == Relaxed {
			c.MaxReconnectBackoff = retry.PauseLimit(conf.Producer.Retry.Backoff, conf.Producer.Retry.BackoffFunc)
		}
	}
	s, err := c.resolve(conf)
	switch {
	case err != nil:
		return nil, err
	case !canPipeline(conf):
		return nil, configError("Version must be at least 0.11, not %v", conf.Version)
	case c.Ordering == Relaxed && conf.Producer.Idempotent:
		return nil, configError("Relaxed ordering contradicts Producer.Idempotent")
	case c.Ordering == Gapless && conf.Producer.RequiredAcks != sarama.WaitForAll:
		return nil, configError("Gapless ordering needs Producer.RequiredAcks = WaitForAll, or else a change of leader can leave a gap")
	case c.Ordering == Gapless && conf.Producer.Transaction.ID != "":
		return nil, configError("Gapless ordering contradicts Producer.Transaction.ID; use Strict, since a transaction is committed whole or not at all")
	case c.DisableSequencing && conf.Producer.Idempotent:
		return nil, configError("DisableSequencing contradicts Producer.Idempotent")
	}
	if s.codec, err = recordbatch.NewCodec(conf.Producer.Compression, conf.Producer.CompressionLevel); err != nil {
		return nil, cmp.Or(conf.Validate(), configError("Producer.Compression: %v", err))
	}
	return s, nil
}

const (
	// targetRequestBytes keeps one request from occupying a narrow link until it expires.
	// It is short of 1 MiB because Event Hubs hangs up above 1,046,528 bytes.
	targetRequestBytes = 1_000_000
	// defaultMaxMessageBytes is sarama's.
	defaultMaxMessageBytes = 1 << 20
	// requestMargin is what sarama keeps free below MaxRequestSize.
	requestMargin = 10 << 10
	// maxAdaptiveConnections is the ceiling for each broker unless Connections is set.
	maxAdaptiveConnections = 16
)

// engineOptions translates both configs into the engine's terms, all but the retries.
func (s *settings) engineOptions() engine.Options {
	producer := s.sarama.Producer
	requestLimit := int(sarama.MaxRequestSize) - requestMargin

	// Only a user who has raised MaxMessageBytes wants batches beyond a request's size.
	batchLimit := producer.MaxMessageBytes
	if batchLimit <= defaultMaxMessageBytes {
		batchLimit = min(batchLimit, targetRequestBytes)
	}

	sequencing := engine.SequenceIfPossible
	if producer.Idempotent {
		sequencing = engine.SequenceAlways
	} else if producer.RequiredAcks == sarama.NoResponse || s.Ordering == Relaxed || s.DisableSequencing {
		sequencing = engine.SequenceNever
	}
	noReadBack := protocol.CanReadBack(s.sarama)
	if s.DisableReadBack {
		noReadBack = errors.New("DisableReadBack is set")
	}
	return engine.Options{
		Sequencing:    sequencing,
		Transactional: producer.Transaction.ID != "",
		Conns:         cmp.Or(s.Connections, maxAdaptiveConnections),
		Scale:         s.Connections == 0,
		EarlyUploads:  s.EarlyUploads,
		Relaxed:       s.Ordering == Relaxed,
		Gapless:       s.Ordering == Gapless,
		MaxInFlight:   s.MaxInFlight,

		Prefer:         flowPreferences[s.Prefer],
		OpenRequests:   s.sarama.Net.MaxOpenRequests,
		MaxRequestRate: s.MaxRequestRate,
		RequestTimeout: min(s.RequestTimeout, s.sarama.Net.WriteTimeout),

		NoReadBack:         noReadBack,
		AllReplicas:        producer.RequiredAcks == sarama.WaitForAll,
		ReplicationTimeout: producer.Timeout,

		MaxBatchBytes:     min(batchLimit, requestLimit),
		Compressed:        producer.Compression != sarama.CompressionNone,
		MaxRequestBytes:   min(targetRequestBytes, requestLimit),
		MaxRequestRecords: producer.Flush.MaxMessages,
		MaxPartitionBytes: s.MaxPartitionBytes,
		Linger: engine.Linger{
			Bytes:   producer.Flush.Bytes,
			Records: producer.Flush.Messages,
			Time:    producer.Flush.Frequency,
		},

		DeliveryTimeout: s.DeliveryTimeout,
	}
}

// canPipeline reports whether the protocol has record batches, and with them
// sequence numbers.
func canPipeline(conf *sarama.Config) bool { return conf.Version.IsAtLeast(sarama.V0_11_0_0) }

func checkClient(client sarama.Client) error {
	switch {
	case client == nil:
		return configError("the client must not be nil")
	case client.Closed():
		return sarama.ErrClosedClient
	}
	return nil
}

// checkDuration refuses what no request could meet, and a backoff that is none. Such a value
// is a number that lacks its unit, which decoders take for nanoseconds.
func checkDuration(name string, value time.Duration) error {
	if value > 0 && value < time.Millisecond {
		return configError("%s must be at least 1ms, but is %v; a number without a unit counts as nanoseconds", name, value)
	}
	return notNegative(name, value)
}

func notNegative[T int | time.Duration](name string, value T) error {
	if value < 0 {
		return configError("%s must not be negative, but is %v", name, value)
	}
	return nil
}

func configError(format string, args ...any) error {
	return sarama.ConfigurationError("saramapipe: " + fmt.Sprintf(format, args...))
}

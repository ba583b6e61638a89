package differential_test

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

func closed[P io.Closer](p P, err error) error {
	if err != nil {
		return err
	}
	return p.Close()
}

// construct notes what both address forms make of the config.
func (s *side) construct(fact string) {
	s.note(fact, describe(closed(s.pipe.NewAsyncProducer(s.addrs, s.conf))), describe(closed(s.pipe.NewSyncProducer(s.addrs, s.conf))))
}

var constructorPrograms = []program{
	{name: "a nil config", shows: "[ok 0 0", run: func(s *side) {
		s.overTCP()
		s.conf = nil
		s.send("sync", s.sync(), s.message("a"))
		p := s.async()
		p.Input() <- s.message("b")
		s.note("close", p.Close())
		s.noteLog()
	}},
	{name: "invalid configs", shows: "Idempotent producer requires", run: func(s *side) {
		valid := *s.conf
		for fact, spoil := range map[string]func(*sarama.Config){
			"no successes":    func(c *sarama.Config) { c.Producer.Return.Successes = false },
			"no errors":       func(c *sarama.Config) { c.Producer.Return.Errors = false },
			"idempotent":      func(c *sarama.Config) { c.Producer.Idempotent = true },
			"transaction ID":  func(c *sarama.Config) { c.Producer.Transaction.ID = "id" },
			"partitioner":     func(c *sarama.Config) { c.Producer.Partitioner = nil },
			"open requests":   func(c *sarama.Config) { c.Net.MaxOpenRequests = 0 },
			"read timeout":    func(c *sarama.Config) { c.Net.ReadTimeout = -time.Second },
			"channel buffers": func(c *sarama.Config) { c.ChannelBufferSize = -1 },
			"SASL user":       func(c *sarama.Config) { c.Net.SASL.Enable = true },
			"gzip level": func(c *sarama.Config) {
				c.Producer.Compression, c.Producer.CompressionLevel = sarama.CompressionGZIP, 99
			},
			"zstd too early": func(c *sarama.Config) { c.Producer.Compression, c.Version = sarama.CompressionZSTD, sarama.V2_0_0_0 },
		} {
			s.conf = new(valid)
			spoil(s.conf)
			s.construct(fact)
		}
	}},
	{name: "no addresses", shows: "at least one broker", run: func(s *side) {
		s.addrs = nil
		s.construct("error")
	}},
	{name: "an unreachable cluster", shows: "run out of available brokers", run: func(s *side) {
		s.broker.Close()
		s.construct("with full metadata")
		s.conf = new(*s.conf)
		s.conf.Metadata.Full = false
		s.send("without", s.sync(), s.message("a"))
	}},
	{name: "a borrowed client", shows: "client that was closed", run: func(s *side) {
		client := s.client()
		s.note("async", closed(s.pipe.NewAsyncProducerFromClient(client)), client.Closed())
		s.note("sync", closed(s.pipe.NewSyncProducerFromClient(client)), client.Closed())
		s.note("close", client.Close())
		s.note("closed", closed(s.pipe.NewAsyncProducerFromClient(client)), closed(s.pipe.NewSyncProducerFromClient(client)))
	}},
	{name: "an idempotent producer is refused its ID", shows: "CLUSTER_AUTHORIZATION_FAILED", run: func(s *side) {
		s.idempotent()
		s.conf.Producer.Transaction.Retry.Max = 2
		var pauses []string
		s.conf.Producer.Transaction.Retry.BackoffFunc = func(retry, most int) time.Duration {
			pauses = append(pauses, fmt.Sprint(retry, "/", most))
			return 0
		}
		s.on(kmsg.InitProducerID, inTurn(mocks.Reply{Err: sarama.ErrOffsetsLoadInProgress}, mocks.Reply{Err: sarama.ErrConcurrentTransactions}))
		s.note("at first", closed(s.pipe.NewSyncProducer(s.addrs, s.conf)), pauses)
		for _, code := range []sarama.KError{sarama.ErrClusterAuthorizationFailed, sarama.ErrOffsetsLoadInProgress} {
			s.on(kmsg.InitProducerID, always(mocks.Reply{Err: code}))
			s.note(code.Error(), closed(s.pipe.NewSyncProducer(s.addrs, s.conf)), len(seen[*kmsg.InitProducerIDRequest](s)))
		}
	}},
	{name: "a version without record batches", shows: "Producing headers requires", run: func(s *side) {
		s.conf.Version = sarama.V0_10_2_0
		p, msg := s.sync(), s.message("a")
		msg.Headers = []sarama.RecordHeader{}
		s.send("headers", p, msg)
		s.note("type", fmt.Sprintf("%T", p))
	}},
	{
		name: "an unknown codec",
		run: func(s *side) {
			s.conf.Producer.Compression = 6
			p, err := s.pipe.NewSyncProducer(s.addrs, s.conf)
			if err == nil {
				_, _, err = p.SendMessage(s.message("a"))
				err = errors.Join(err, p.Close())
			}
			s.note("error", err)
		},
		differs: []difference{{"Unknown codec", "error", "PacketEncodingError", "ConfigurationError"}},
	},
	{
		name: "the config changes after construction",
		run: func(s *side) {
			p := s.sync()
			s.conf.Producer.MaxMessageBytes = 1
			s.send("result", p, s.message("a"))
		},
		differs: []difference{{"Config is read once", "result", "MaxMessageBytes", "[ok"}},
	},
	{
		name: "a client's config changes after construction",
		run: func(s *side) {
			p, err := s.pipe.NewSyncProducerFromClient(s.client())
			require.NoError(s, err)
			s.conf.Producer.MaxMessageBytes = 1
			s.send("result", p.(sarama.SyncProducerContext), s.message("a"))
			require.NoError(s, p.Close())
		},
		differs: []difference{{"Config is read once", "result", "MaxMessageBytes", "[ok"}},
	},
}

package differential_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// wirePrograms look at what a broker sees.
func wirePrograms() []program {
	programs := []program{
		{
			name: "a plain producer's batches",
			run: func(s *side) {
				p := s.sync()
				s.send("result", p, s.message("a"))
				s.note("IDs asked for", len(seen[*kmsg.InitProducerIDRequest](s)))
				s.note("numbered", s.batches()[0].ProducerID >= 0)
				s.note("acks", s.produces()[0].Acks)
				s.note("Metadata requests", len(seen[*kmsg.MetadataRequest](s)))
				s.note("connections", s.broker.Connections())
				s.note("software", seen[*kmsg.ApiVersionsRequest](s)[0].ClientSoftwareName+"!")
			},
			differs: []difference{
				{"Producer ID", "IDs asked for", "0", "1"},
				{"Producer ID", "numbered", "false", "true"},
				{"Client software", "software", "sarama!", "saramapipe!"},
			},
		},
		{
			name: "a producer on a client",
			run: func(s *side) {
				client := s.client()
				p, err := s.pipe.NewSyncProducerFromClient(client)
				require.NoError(s, err)
				defer func() { require.NoError(s, p.Close()) }()
				_, _, err = p.SendMessage(s.message("a"))
				require.NoError(s, err)
				connected, _ := client.Brokers()[0].Connected()
				s.note("the client is connected to the leader", connected)
			},
			differs: []difference{{"Connections", "the client is connected to the leader", "true", "false"}},
		},
		{name: "a plain producer is refused an ID", shows: "numbered:[false]", run: func(s *side) {
			s.on(kmsg.InitProducerID, always(mocks.Reply{Err: sarama.ErrClusterAuthorizationFailed}))
			s.send("result", s.sync(), s.message("a"))
			s.note("numbered", s.batches()[0].ProducerID >= 0)
		}},
		{name: "no acks", shows: "acks:[0 -1]", run: func(s *side) {
			s.conf.Producer.RequiredAcks = sarama.NoResponse
			s.send("result", s.sync(), s.message("a"))
			s.awaitProduce()
			s.note("acks", s.produces()[0].Acks, s.batches()[0].ProducerID)
			s.note("IDs asked for", len(seen[*kmsg.InitProducerIDRequest](s)))
		}},
		{name: "no version probe", shows: "probes:[0]", run: func(s *side) {
			s.conf.ApiVersionsRequest = false
			s.send("result", s.sync(), s.message("a"))
			s.note("probes", len(seen[*kmsg.ApiVersionsRequest](s)))
		}},
		{
			name: "a response is outstanding",
			run: func(s *side) {
				s.conf.Net.MaxOpenRequests, s.conf.Producer.Flush.MaxMessages = 1, 1
				const delay = 50 * time.Millisecond
				var previous time.Time
				var overlapped atomic.Bool
				s.on(kmsg.Produce, func(int) mocks.Reply {
					if time.Since(previous) < delay {
						overlapped.Store(true)
					}
					previous = time.Now()
					return mocks.Reply{Delay: delay}
				})
				p := s.async()
				s.sendAll(p, s.messages(strings.Split("abcdefghijklmnopqrst", "")...)...)
				s.note("a second batch follows", overlapped.Load())
				s.note("close", p.Close())
				s.noteLog()
			},
			differs: []difference{{"Batches in flight", "a second batch follows", "false", "true"}},
		},
	}

	for _, version := range sarama.SupportedVersions {
		if text := version.String(); !version.IsAtLeast(sarama.V0_11_0_0) || text[len(text)-2:] != ".0" {
			continue
		}
		p := program{name: fmt.Sprint("version ", version), shows: "[ok 0 0", run: func(s *side) {
			s.idempotent()
			s.conf.Version, s.conf.Producer.Timeout = version, 1500*time.Millisecond
			msg := s.message("a")
			msg.Timestamp = time.UnixMilli(1700000000123).Add(time.Microsecond)
			s.send("result", s.sync(), msg)
			request, batch := s.produces()[0], s.batches()[0]
			s.note("version", request.Version)
			s.note("request", request.Acks, request.TimeoutMillis, request.TransactionID)
			s.note("batch", batch.Attributes, batch.FirstTimestamp, batch.MaxTimestamp, batch.FirstSequence, batch.Records)
		}}
		switch {
		case version.IsAtLeast(sarama.V4_1_0_0):
			p.differs = []difference{{"Produce version", "version", "11", "13"}}
		case version.IsAtLeast(sarama.V4_0_0_0):
			p.differs = []difference{{"Produce version", "version", "11", "12"}}
		}
		programs = append(programs, p)
	}
	return append(programs, program{name: "version 4.1 without the probe", shows: "[11]", run: func(s *side) {
		s.conf.Version, s.conf.ApiVersionsRequest = sarama.V4_1_0_0, false
		s.send("result", s.sync(), s.message("a"))
		s.note("version", s.produces()[0].Version)
	}})
}

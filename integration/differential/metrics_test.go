package differential_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// metricNames lists the registry with types, and sets apart what only we publish.
func (s *side) metricNames() (common, pipeline []string) {
	s.conf.MetricRegistry.Each(func(name string, metric any) {
		if entry := fmt.Sprintf("%s=%T", name, metric); strings.HasPrefix(name, "pipeline-") {
			pipeline = append(pipeline, entry)
		} else {
			common = append(common, entry)
		}
	})
	slices.Sort(common)
	return common, pipeline
}

var metricPrograms = []program{
	{
		name: "metric names, types and values",
		run: func(s *side) {
			s.idempotent()
			s.conf.Producer.Flush.Messages = 2
			s.on(kmsg.Produce, inTurn(mocks.Reply{Err: sarama.ErrNotEnoughReplicas}, mocks.Reply{Throttle: 7 * time.Millisecond}))
			p, msgs := s.async(), s.messages("a", "b")
			msgs[0].Timestamp, msgs[1].Timestamp = time.Unix(1e9, 0), time.Unix(1e9, 0)
			s.note("results", s.sendAll(p, msgs...))
			// A request is counted after its write, which its response may overtake.
			happens(true, func() bool {
				meter, ok := s.conf.MetricRegistry.Get("protocol-requests-rate-0-for-broker-1").(metrics.Meter)
				return ok && meter.Count() == 2
			})

			s.note("pipeline", happens(s.pipe.Enable, func() bool { _, ours := s.metricNames(); return len(ours) > 0 }))
			common, _ := s.metricNames()
			for _, entry := range common {
				name, kind, _ := strings.Cut(entry, "=")
				s.note("type of "+name, kind)
			}
			for _, name := range []string{"record-send-rate", "records-per-request", "batch-size", "compression-ratio"} {
				s.noteMetric(name)
				s.noteMetric(name + "-for-topic-orders_eu")
			}
			s.noteMetric("throttle-time-in-ms-for-broker-1")
			s.noteMetric("protocol-requests-rate-0-for-broker-1")

			s.note("close", p.Close())
			s.note("emptied", happens(true, func() bool { return len(s.conf.MetricRegistry.GetAll()) == 0 }))
		},
		shows: "emptied:[true]",
		differs: []difference{
			{"Metrics", "pipeline", "false", "true"},
			{"Metrics", "type of consumer-fetch-rate-for-broker-1", "Meter", absent},
			{"Metrics", "type of consumer-fetch-rate", "Meter", absent},
			{"Metrics", "type of protocol-requests-rate-22-for-broker-1", "Meter", absent},
		},
	},
	{
		name: "metrics after closing on a borrowed client",
		run: func(s *side) {
			client := s.client()
			p, err := s.pipe.NewSyncProducerFromClient(client)
			s.note("new", err)
			s.send("result", p.(sarama.SyncProducerContext), s.message("a"))
			s.note("close", p.Close())
			registry := s.conf.MetricRegistry
			s.note("records", registry.Get("record-send-rate") != nil)
			s.note("overall", registry.Get("request-rate") != nil)
			s.note("for the broker", registry.Get("request-rate-for-broker-1") != nil)
		},
		differs: []difference{{"Metrics after Close", "for the broker", "true", "false"}, {"Metrics after Close", "records", "true", "false"}},
	},
}

func (s *side) noteMetric(name string) {
	switch metric := s.conf.MetricRegistry.Get(name).(type) {
	case metrics.Meter:
		s.note(name, metric.Count())
	case metrics.Histogram:
		s.note(name, metric.Count(), metric.Sum())
	default:
		s.Errorf("%s is a %T", name, metric)
	}
}

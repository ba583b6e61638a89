// Package pipeotel exports a saramapipe producer's Stats as OpenTelemetry metrics. It is
// a module of its own, so that only the programs that want OpenTelemetry link it.
//
// The names of the metrics start with "saramapipe.". Their attributes are in braces:
//
//	buffered_messages, buffered_bytes, numbered
//	messages{outcome}, where outcome is succeeded, failed or unknown
//	requests, batches, sent_bytes, retries, throttles, epoch_bumps
//	failing_partitions{topic}
//	limit{broker,limit}
//	connections{broker}, window{broker}, in_flight{broker}, round_trip{broker}
//	reconnects{broker}, timeouts{broker}
//
// [saramapipe.Stats] explains them. Unlike there, failed does not include unknown.
package pipeotel

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/saramapipe/saramapipe"
)

const scope = "github.com/saramapipe/saramapipe/pipeotel"

// Register has the provider read the producer's Stats at each collection, until the
// registration is ended. attrs go on every point, and tell several producers apart.
//
// Get the producer with a checked assertion to [saramapipe.Pipelined]. With Enable off
// that gives nil, for which nothing is reported.
func Register(provider metric.MeterProvider, producer saramapipe.Pipelined, attrs ...attribute.KeyValue) (metric.Registration, error) {
	if provider == nil {
		return nil, errors.New("pipeotel: Register needs a provider")
	}
	meter := provider.Meter(scope)
	i, err := newInstruments(meter)
	if err != nil {
		return nil, err
	}
	attrs = slices.Clone(attrs)
	return meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		if producer == nil {
			return nil
		}
		stats, p := producer.Stats(), points{observer, attrs}
		i.observeProducer(p, &stats)
		i.observeBrokers(p, &stats)
		return nil
	}, i.all...)
}

type instruments struct {
	bufferedMessages, bufferedBytes, numbered, failing                     metric.Int64Observable
	messages, requests, batches, sentBytes, throttles, retries, epochBumps metric.Int64Observable
	limit, connections, window, inFlight, reconnects, timeouts             metric.Int64Observable
	roundTrip                                                              metric.Float64Observable

	all []metric.Observable
}

func newInstruments(meter metric.Meter) (*instruments, error) {
	i, errs := &instruments{}, []error{}
	keep := func(instrument metric.Int64Observable, err error) metric.Int64Observable {
		i.all, errs = append(i.all, instrument), append(errs, err)
		return instrument
	}
	counter := func(name, unit, help string) metric.Int64Observable {
		return keep(meter.Int64ObservableCounter("saramapipe."+name, metric.WithUnit(unit), metric.WithDescription(help)))
	}
	level := func(name, unit, help string) metric.Int64Observable {
		return keep(meter.Int64ObservableUpDownCounter("saramapipe."+name, metric.WithUnit(unit), metric.WithDescription(help)))
	}
	i.bufferedMessages = level("buffered_messages", "{message}", "Messages accepted and not yet reported.")
	i.bufferedBytes = level("buffered_bytes", "By", "What counts towards MaxBufferedBytes.")
	i.numbered = level("numbered", "{producer}", "1 if the producer has a producer ID.")
	i.failing = level("failing_partitions", "{partition}", "Partitions whose latest attempt or message failed.")
	i.messages = counter("messages", "{message}", "Messages reported, by outcome.")
	i.requests = counter("requests", "{request}", "Produce requests.")
	i.batches = counter("batches", "{batch}", "Batches sent, retries included.")
	i.sentBytes = counter("sent_bytes", "By", "The size of those batches after compression.")
	i.throttles = counter("throttles", "{response}", "Produce responses that asked for a pause.")
	i.retries = counter("retries", "{batch}", "Batches sent again.")
	i.epochBumps = counter("epoch_bumps", "{restart}", "Restarts of a partition's sequence numbers.")
	i.limit = level("limit", "{producer}", "1 for what limits the broker's speed now.")
	i.connections = level("connections", "{connection}", "Produce connections that are ready.")
	i.window = level("window", "{request}", "Requests that may be in flight.")
	i.inFlight = level("in_flight", "{request}", "Requests in flight.")
	i.reconnects = counter("reconnects", "{connection}", "Connections and dials that failed.")
	i.timeouts = counter("timeouts", "{connection}", "Those of them that failed by a timeout.")
	roundTrip, err := meter.Float64ObservableGauge("saramapipe.round_trip",
		metric.WithUnit("s"), metric.WithDescription("The round trip of a request that waits for no other."))
	i.roundTrip, i.all = roundTrip, append(i.all, roundTrip)
	return i, errors.Join(append(errs, err)...)
}

// points takes observations with some attributes in common.
type points struct {
	observer metric.Observer
	attrs    []attribute.KeyValue
}

func (p points) with(attr attribute.KeyValue) points {
	return points{p.observer, append(slices.Clip(p.attrs), attr)}
}

func (p points) observe(instrument metric.Int64Observable, value int64) {
	p.observer.ObserveInt64(instrument, value, metric.WithAttributes(p.attrs...))
}

func (i *instruments) observeProducer(p points, s *saramapipe.Stats) {
	var numbered int64
	if s.Numbered {
		numbered = 1
	}
	p.observe(i.bufferedMessages, int64(s.BufferedMessages))
	p.observe(i.bufferedBytes, int64(s.BufferedBytes))
	p.observe(i.numbered, numbered)
	for outcome, count := range map[string]int64{"succeeded": s.Succeeded, "failed": s.Failed - s.Unknown, "unknown": s.Unknown} {
		p.with(attribute.String("outcome", outcome)).observe(i.messages, count)
	}
	p.observe(i.requests, s.Requests)
	p.observe(i.batches, s.Batches)
	p.observe(i.sentBytes, s.SentBytes)
	p.observe(i.throttles, s.Throttles)
	p.observe(i.retries, s.Retries)
	p.observe(i.epochBumps, s.EpochBumps)

	failing := map[string]int64{}
	for _, partition := range s.Troubled {
		if partition.Err != nil {
			failing[strings.ToValidUTF8(partition.Topic, "?")]++ // OTLP carries no other strings.
		}
	}
	for topic, count := range failing {
		p.with(attribute.String("topic", topic)).observe(i.failing, count)
	}
}

func (i *instruments) observeBrokers(all points, s *saramapipe.Stats) {
	type brokerSums struct {
		ready, window, inFlight, reconnects, timeouts int64
		roundTrip                                     time.Duration
	}
	sums := map[int32]brokerSums{}
	for _, c := range s.Connections {
		sum := sums[c.Broker]
		if c.State == saramapipe.StateReady {
			sum.ready++
		}
		sum.window, sum.inFlight = sum.window+int64(c.Window), sum.inFlight+int64(c.InFlight)
		sum.reconnects, sum.timeouts = sum.reconnects+c.Reconnects, sum.timeouts+c.Timeouts
		sum.roundTrip = max(sum.roundTrip, c.BaseRTT)
		sums[c.Broker] = sum
	}
	for _, broker := range s.Brokers {
		p := all.with(attribute.Int("broker", int(broker.Broker)))
		p.with(attribute.String("limit", broker.Limit.String())).observe(i.limit, 1)
		if sum, ok := sums[broker.Broker]; ok {
			p.observe(i.connections, sum.ready)
			p.observe(i.window, sum.window)
			p.observe(i.inFlight, sum.inFlight)
			p.observe(i.reconnects, sum.reconnects)
			p.observe(i.timeouts, sum.timeouts)
			p.observer.ObserveFloat64(i.roundTrip, sum.roundTrip.Seconds(), metric.WithAttributes(p.attrs...))
		}
	}
}

package recipes_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/dnwe/otelsarama"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

const count = 50

// traced is one run of a program behind a wrapper.
type traced struct {
	*testing.T
	pipe    saramapipe.Config
	addrs   []string
	conf    *sarama.Config
	options []otelsarama.Option
	msgs    []*sarama.ProducerMessage // the last one is too large
}

// observe returns the spans and messages that a program leaves, and checks that
// each record in the log carries the ID of its own span.
func observe(t *testing.T, enable bool, program func(*traced)) (facts []string) {
	t.Helper()
	broker, spans := mocks.NewBroker(), tracetest.NewSpanRecorder()
	defer broker.Close()
	broker.SetPartitions(topic, 1)
	run := &traced{T: t, pipe: saramapipe.Config{Enable: enable}, addrs: []string{broker.Addr()}, conf: sarama.NewConfig()}
	broker.Configure(run.conf)
	run.conf.Producer.Return.Successes, run.conf.Producer.MaxMessageBytes = true, 1000
	run.options = []otelsarama.Option{
		otelsarama.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))),
		otelsarama.WithPropagators(propagation.TraceContext{}),
	}
	for i := range count {
		run.msgs = append(run.msgs, &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, i), Metadata: i})
	}
	run.msgs[count-1].Value = make(sarama.ByteEncoder, 1000)

	program(run)

	log := broker.Messages(topic, 0)
	require.Len(t, log, count-1)
	require.Len(t, spans.Ended(), count)
	for i, span := range spans.Started() {
		attributes := attribute.NewSet(span.Attributes()...)
		msg := run.msgs[i]
		facts = append(facts, fmt.Sprintln(span.Name(), span.Status(), attributes.Encoded(attribute.DefaultEncoder()), msg.Offset, msg.Metadata))
		if i < len(log) {
			require.Contains(t, string(log[i].Headers[0].Value), span.SpanContext().SpanID().String())
		}
	}
	return facts
}

func (run *traced) sync() sarama.SyncProducer {
	p, err := run.pipe.NewSyncProducer(run.addrs, run.conf)
	require.NoError(run, err)
	return otelsarama.WrapSyncProducer(run.conf, p, run.options...)
}

// async sends the messages and reads all results, and then ends the producer.
func (run *traced) async(end func(sarama.AsyncProducer), resultsFirst bool) {
	inner, err := run.pipe.NewAsyncProducer(run.addrs, run.conf)
	require.NoError(run, err)
	p := otelsarama.WrapAsyncProducer(run.conf, inner, run.options...)
	var results, readers sync.WaitGroup
	results.Add(count)
	readers.Go(func() {
		for range p.Successes() {
			results.Done()
		}
	})
	readers.Go(func() {
		for range p.Errors() {
			results.Done()
		}
	})
	for _, msg := range run.msgs {
		p.Input() <- msg
	}
	if resultsFirst {
		results.Wait()
	}
	end(p)
	readers.Wait()
}

func TestWrappersSeeTheSameOnBothProducers(t *testing.T) {
	for name, program := range map[string]func(*traced){
		"SendMessage": func(run *traced) {
			p := run.sync()
			for i, msg := range run.msgs {
				_, _, err := p.SendMessage(msg)
				require.Equal(run, i == count-1, err != nil)
			}
			require.NoError(run, p.Close())
		},
		"SendMessages": func(run *traced) {
			p := run.sync()
			require.Len(run, p.SendMessages(run.msgs), 1)
			require.NoError(run, p.Close())
		},
		"AsyncClose": func(run *traced) { run.async(sarama.AsyncProducer.AsyncClose, false) },
		"Close":      func(run *traced) { run.async(func(p sarama.AsyncProducer) { require.NoError(run, p.Close()) }, true) },
	} {
		t.Run(name, func(t *testing.T) {
			theirs := observe(t, false, program)
			require.Contains(t, theirs[count-1], "{Error ")
			require.Equal(t, theirs, observe(t, true, program))
		})
	}
}

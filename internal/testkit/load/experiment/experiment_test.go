package experiment_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
	"github.com/saramapipe/saramapipe/internal/testkit/load/wiretap"
)

// serialProducer takes one record at a time, and answers after serviceTime.
type serialProducer struct {
	sarama.AsyncProducer
	input, successes chan *sarama.ProducerMessage
	failures         chan *sarama.ProducerError
}

func newSerialProducer(serviceTime time.Duration, err error) *serialProducer {
	p := &serialProducer{
		input:     make(chan *sarama.ProducerMessage),
		successes: make(chan *sarama.ProducerMessage),
		failures:  make(chan *sarama.ProducerError),
	}
	go func() {
		defer close(p.successes)
		defer close(p.failures)
		for msg := range p.input {
			<-time.After(serviceTime) // on synctest's clock
			if err != nil {
				p.failures <- &sarama.ProducerError{Msg: msg, Err: err}
			} else {
				p.successes <- msg
			}
		}
	}()
	return p
}

func (p *serialProducer) Input() chan<- *sarama.ProducerMessage     { return p.input }
func (p *serialProducer) Successes() <-chan *sarama.ProducerMessage { return p.successes }
func (p *serialProducer) Errors() <-chan *sarama.ProducerError      { return p.failures }
func (p *serialProducer) AsyncClose()                               { close(p.input) }

func TestSendMeasures(t *testing.T) {
	const ms = time.Millisecond
	stream := load.Stream{Rate: 100, WarmUp: time.Second, Duration: time.Second}
	type figures struct {
		samples, observed, failed int
		p50, p99, max, elapsed    time.Duration
		rate                      float64
	}
	for name, test := range map[string]struct {
		serviceTime time.Duration
		err         error
		want        figures
	}{
		"a producer that keeps up": {4 * ms, nil, figures{samples: 100, p50: 4 * ms, p99: 4 * ms, max: 4 * ms, elapsed: 994 * ms, rate: 100, observed: 200}},
		// Record i falls due at 10i ms and is answered at 20(i+1) ms; 100 to 199 count.
		"the wait to be accepted": {20 * ms, nil, figures{samples: 100, p50: 1510 * ms, p99: 2000 * ms, max: 2010 * ms, elapsed: 3000 * ms, rate: 100 / 1.98, observed: 200}},
		"failures":                {ms, sarama.ErrOutOfBrokers, figures{failed: 200}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				observed := 0
				got, err := experiment.Send(t.Context(), newSerialProducer(test.serviceTime, test.err), experiment.Job{Stream: stream, OnSuccess: func(time.Duration) { observed++ }})
				require.NoError(t, err)
				assert.Equal(t, test.err, got.FirstError)
				assert.InDelta(t, test.want.rate, got.Rate, 0.01)
				at := got.Latencies.Percentile
				assert.Equal(t, test.want, figures{len(got.Latencies), observed, got.Failed, at(50), at(99), at(100), got.Elapsed, test.want.rate})
			})
		})
	}
}

// abruptProducer answers each record after a second, and like sarama with a batch that
// it must retry, fails it if it has been closed by then.
type abruptProducer struct {
	*serialProducer
	closed   chan struct{}
	inFlight sync.WaitGroup
}

func newAbruptProducer() *abruptProducer {
	p := &abruptProducer{closed: make(chan struct{}), serialProducer: &serialProducer{
		input: make(chan *sarama.ProducerMessage), successes: make(chan *sarama.ProducerMessage), failures: make(chan *sarama.ProducerError),
	}}
	go func() {
		for msg := range p.input {
			p.inFlight.Go(func() {
				select {
				case <-time.After(time.Second):
					p.successes <- msg
				case <-p.closed:
					p.failures <- &sarama.ProducerError{Msg: msg, Err: sarama.ErrShuttingDown}
				}
			})
		}
		close(p.closed)
		p.inFlight.Wait()
		close(p.successes)
		close(p.failures)
	}()
	return p
}

func TestSendClosesAfterTheLastResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, err := experiment.Send(t.Context(), newAbruptProducer(), experiment.Job{Stream: load.Stream{Rate: 10, Duration: time.Second}})
		require.NoError(t, err)
		assert.NoError(t, got.FirstError)
		assert.Len(t, got.Latencies, 10)
	})
}

func TestSendEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		_, err := experiment.Send(ctx, newSerialProducer(time.Millisecond, nil), experiment.Job{Stream: load.Stream{Rate: 100, Duration: time.Hour}})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Less(t, time.Since(start), 2*time.Second)
	})
}

func TestAnExperimentCrossesTheLinkAndAuditsTheLog(t *testing.T) {
	setting := experiment.Experiment{
		Link: faultnet.Conditions{RoundTrip: 20 * time.Millisecond}, Partitions: 3,
		Stream: load.Stream{Rate: 1000, Size: 100, Duration: 250 * time.Millisecond},
	}

	outcome, err := setting.Run(t.Context(), func(brokers []string, cfg *sarama.Config) (experiment.Producer, error) {
		return sarama.NewAsyncProducer(brokers, cfg)
	})
	require.NoError(t, err)
	require.NoError(t, outcome.Err())
	assert.Equal(t, audit.Report{Records: 250, Stored: 250, Succeeded: 250}, outcome.Audit)
	assert.GreaterOrEqual(t, outcome.Latencies.Percentile(50), setting.Link.RoundTrip)
	assert.Equal(t, 250, outcome.Wire.Records)
	assert.GreaterOrEqual(t, outcome.FirstResult, 2*setting.Link.RoundTrip, "Metadata, then Produce")
}

func TestJoinedRunsCountAsOne(t *testing.T) {
	run := func(rate float64, first time.Duration, connections int, latencies ...time.Duration) experiment.Outcome {
		return experiment.Outcome{
			Result: load.Result{Latencies: latencies, Rate: rate, Elapsed: time.Second}, FirstResult: first,
			Wire: wiretap.Counts{Requests: 5, Connections: connections},
		}
	}
	failed := experiment.Outcome{Result: load.Result{Failed: 2, FirstError: sarama.ErrOutOfBrokers}}
	assert.Equal(t, experiment.Outcome{
		Result: load.Result{
			Latencies: load.Latencies{1, 2, 3, 4}, Elapsed: 2 * time.Second, Failed: 2, FirstError: sarama.ErrOutOfBrokers,
			Rate: 0.8, // four records in 1 + 4 seconds
		},
		FirstResult: 20, Wire: wiretap.Counts{Requests: 10, Connections: 3},
	}, experiment.Join(run(2, 10, 3, 1, 4), failed, run(0.5, 30, 2, 2, 3)))
}

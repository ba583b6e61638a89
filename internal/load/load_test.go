package load_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
	"github.com/saramapipe/saramapipe/internal/load"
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

func TestRunMeasures(t *testing.T) {
	const ms = time.Millisecond
	stream := load.Stream{Rate: 100, WarmUp: time.Second, Duration: time.Second}
	for name, test := range map[string]struct {
		serviceTime time.Duration
		err         error
		want        load.Result
	}{
		"a producer that keeps up": {4 * ms, nil, load.Result{P50: 4 * ms, P99: 4 * ms, Max: 4 * ms, Rate: 100}},
		// Record i falls due at 10i ms and is answered at 20(i+1) ms; 100 to 199 count.
		"the wait to be accepted": {20 * ms, nil, load.Result{P50: 1510 * ms, P99: 2000 * ms, Max: 2010 * ms, Rate: 100 / 1.98}},
		"failures":                {ms, sarama.ErrOutOfBrokers, load.Result{Failed: 200, FirstError: sarama.ErrOutOfBrokers}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got, err := load.Run(t.Context(), newSerialProducer(test.serviceTime, test.err), "events", stream, audit.NewLedger())
				require.NoError(t, err)
				assert.InDelta(t, test.want.Rate, got.Rate, 0.01)
				got.Rate = test.want.Rate
				assert.Equal(t, test.want, got)
			})
		})
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		_, err := load.Run(ctx, newSerialProducer(time.Millisecond, nil), "events", load.Stream{Rate: 100, Duration: time.Hour}, audit.NewLedger())
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Less(t, time.Since(start), 2*time.Second)
	})
}

func TestTrialCrossesTheLinkAndAuditsTheLog(t *testing.T) {
	cluster, err := kafkatest.StartEmbedded(1)
	require.NoError(t, err)
	defer func() { assert.NoError(t, cluster.Close()) }()
	trial := load.Trial{
		Cluster: cluster, RoundTrip: 20 * time.Millisecond, Partitions: 3,
		Stream: load.Stream{Rate: 1000, Size: 100, Duration: 250 * time.Millisecond},
	}

	outcome, err := trial.Run(t.Context(), sarama.NewAsyncProducer)
	require.NoError(t, err)
	require.NoError(t, outcome.Err())
	assert.Equal(t, audit.Report{Records: 250, Succeeded: 250}, outcome.Audit)
	assert.GreaterOrEqual(t, outcome.P50, trial.RoundTrip)
	assert.Positive(t, outcome.RequestRate)
}

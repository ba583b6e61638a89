package experiment_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

const callTime = 10 * time.Millisecond

// slowSync takes callTime for each call that a broker would answer.
type slowSync struct {
	sarama.SyncProducer
	transactional, failsFirst bool
	aborts                    int
}

func (*slowSync) wait() error             { <-time.After(callTime); return nil }
func (p *slowSync) IsTransactional() bool { return p.transactional }
func (*slowSync) BeginTxn() error         { return nil }
func (p *slowSync) CommitTxn() error      { return p.wait() }
func (p *slowSync) AbortTxn() error       { p.aborts++; return p.wait() }
func (*slowSync) Close() error            { return nil }

func (p *slowSync) SendMessage(*sarama.ProducerMessage) (int32, int64, error) { return 0, 0, p.wait() }

func (p *slowSync) SendMessages(messages []*sarama.ProducerMessage) error {
	if err := p.wait(); !p.failsFirst {
		return err
	}
	return sarama.ProducerErrors{{Msg: messages[0], Err: sarama.ErrInvalidRecord}}
}

func TestCallersAreChargedForTheirWait(t *testing.T) {
	for name, c := range map[string]struct {
		producer       slowSync
		count, batch   int
		slowest        time.Duration
		failed, aborts int
	}{
		"enough callers":       {count: 4, slowest: callTime},
		"one caller":           {count: 1, slowest: 4*callTime - 3*time.Millisecond},
		"batches":              {count: 1, batch: 3, slowest: 2*callTime - time.Millisecond},
		"transactions":         {producer: slowSync{transactional: true}, count: 1, batch: 3, slowest: 4*callTime - time.Millisecond},
		"a failure in a batch": {producer: slowSync{failsFirst: true}, count: 1, batch: 3, slowest: 2*callTime - 2*time.Millisecond, failed: 2},
		"and in a transaction": {producer: slowSync{transactional: true, failsFirst: true}, count: 1, batch: 3, failed: 4, aborts: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			job := experiment.Job{Stream: load.Stream{Rate: 1000, Duration: 4 * time.Millisecond}}
			result, err := experiment.Send(t.Context(), experiment.NewCallers(&c.producer, c.count, c.batch), job)
			require.NoError(t, err, name)
			assert.Equal(t, c.slowest, result.Latencies.Percentile(100), name)
			assert.Equal(t, []int{4 - c.failed, c.failed, c.aborts}, []int{len(result.Latencies), result.Failed, c.producer.aborts}, name)
		})
	}
}

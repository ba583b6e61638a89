package saramapipe

import (
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// report queues results for the delivery goroutine. The caller holds p.mu,
// which is what keeps them in order.
func (p *Producer) report(results ...engine.Result[message]) {
	for i := range results {
		p.transactor.observe(results[i].Err)
	}
	p.results = append(p.results, results...)
	p.resultsReady.raise()
}

// releaseEvery is how much of the buffer reported messages may hold on to, so
// that freeing it does not take the producer's lock for each of them.
const releaseEvery = 64 << 10

// courier runs the callbacks, so that no reader ever waits for the user.
type courier struct {
	producer *Producer
	// What has been reported and not yet released, all from one cohort.
	cohort          *cohort
	messages, bytes int
	spent           [][]record
}

// deliver is the courier's goroutine. It ends when stop is closed.
func (p *Producer) deliver(stop <-chan struct{}) {
	c := courier{producer: p}
	var results []engine.Result[message]
	for {
		select {
		case <-p.resultsReady:
		case <-stop:
			return
		}
		p.mu.Lock()
		results, p.results = p.results, results[:0]
		p.mu.Unlock()

		for i := range results {
			c.runCallbacks(&results[i])
		}
		clear(results)
		c.release()
	}
}

func (c *courier) runCallbacks(result *engine.Result[message]) {
	err := result.Err
	if result.MaybeWritten {
		err = &doubtError{err}
	}
	// Without acks, sarama leaves the message as it was.
	acknowledged := err == nil && c.producer.settings.sarama.Producer.RequiredAcks != sarama.NoResponse
	for i := range result.Records {
		m := &result.Records[i].Message
		if acknowledged {
			m.source.Offset = -1
			if result.Offset >= 0 {
				m.source.Offset = result.Offset + int64(i)
			}
			if result.AppendTime >= 0 {
				m.source.Timestamp = time.UnixMilli(result.AppendTime)
			}
		}
		// A Flush must not wait for the callback of a message that came after it.
		if m.cohort != c.cohort || c.bytes >= releaseEvery {
			c.release()
		}
		if m.done != nil {
			handlingPanics(func() { m.done(m.source, err) })
		} else if err != nil {
			logf("a message for topic %s failed: %v", m.source.Topic, err)
		}
		c.cohort, c.messages, c.bytes = m.cohort, c.messages+1, c.bytes+result.Records[i].Cost
	}
	clear(result.Records)
	c.spent = append(c.spent, result.Records)
}

func (c *courier) release() {
	if c.messages == 0 {
		return
	}
	p := c.producer
	p.mu.Lock()
	p.backlog.remove(c.cohort, c.messages, c.bytes)
	for _, records := range c.spent {
		p.engine.Recycle(records)
	}
	p.mu.Unlock()
	clear(c.spent)
	*c = courier{producer: p, spent: c.spent[:0]}
}

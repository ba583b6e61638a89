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

// deliver is the goroutine that runs the callbacks, so that no reader ever
// waits for the user. It ends when stop is closed.
func (p *Producer) deliver(stop <-chan struct{}) {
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

		for i, result := range results {
			p.runCallbacks(result)
			results[i] = engine.Result[message]{}

			p.mu.Lock()
			for j := range result.Records {
				p.backlog.remove(result.Records[j].Message.cohort, result.Records[j].Cost)
			}
			p.backlog.notify()
			p.mu.Unlock()
		}
	}
}

func (p *Producer) runCallbacks(result engine.Result[message]) {
	err := result.Err
	if result.Doubtful {
		err = &doubtError{err}
	}
	// Without acks, sarama leaves the message as it was.
	acknowledged := err == nil && p.settings.sarama.Producer.RequiredAcks != sarama.NoResponse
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
		if m.done != nil {
			handlingPanics(func() { m.done(m.source, err) })
		} else if err != nil {
			logf("a message for topic %s failed: %v", m.source.Topic, err)
		}
	}
}

package mocks

import (
	"cmp"
	"context"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
)

// stops has the error of each partition of a topic that is stopped. That of
// saramapipe.AllPartitions is for those which are not listed.
type stops map[int32]*saramapipe.StoppedError

func (s stops) of(partition int32) *saramapipe.StoppedError {
	if stop, listed := s[partition]; listed {
		return stop
	}
	return s[saramapipe.AllPartitions]
}

// SetOrdering stands for Config.Ordering. Under Gapless, a failure stops its partition and a
// refusal its topic, until Resume. A message that meets a stop takes no expectation.
func (p *Producer) SetOrdering(ordering saramapipe.Ordering) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gapless = ordering == saramapipe.Gapless
}

// stop takes a message's failure, if it has had one.
func (p *Producer) stop(msg *sarama.ProducerMessage, partition int32, cause error) {
	if !p.gapless || cause == nil {
		return
	}
	s := p.topic(msg.Topic).stops
	stop := &saramapipe.StoppedError{Topic: msg.Topic, Partition: partition, First: msg, Err: cause}
	s[partition] = cmp.Or(s.of(partition), stop)
	if partition == saramapipe.AllPartitions {
		for listed := range s {
			s[listed] = cmp.Or(s[listed], stop)
		}
	}
}

// Resume flushes, and lets a stopped partition take messages again.
func (p *Producer) Resume(ctx context.Context, topic string, partition int32) error {
	if err := p.Flush(ctx); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.gapless:
		return sarama.ConfigurationError("mocks: Resume needs Gapless ordering; see SetOrdering")
	case partition < saramapipe.AllPartitions:
		return sarama.ConfigurationError("mocks: Resume needs a partition or AllPartitions")
	case partition == saramapipe.AllPartitions:
		clear(p.topic(topic).stops)
	default:
		p.topic(topic).stops[partition] = nil
	}
	return nil
}

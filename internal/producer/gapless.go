package producer

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
)

// This file is the part of Gapless that lies outside the engine: messages that fail on their way
// to it, and Resume.

// StoppedError is explained to users by the root package.
type StoppedError struct {
	Topic     string
	Partition int32
	First     *sarama.ProducerMessage
	Err       error
}

func (e *StoppedError) Error() string {
	stopped := fmt.Sprintf("partition %d of topic %s", e.Partition, e.Topic)
	if e.Partition == engine.AllPartitions {
		stopped = "topic " + e.Topic
	}
	return fmt.Sprintf("saramapipe: %s is stopped until Resume, since an earlier message failed: %v", stopped, e.Err)
}

// publicError turns the engine's error for a stop into the user's, and leaves any other alone.
func publicError(err error) error {
	stop, stopped := err.(*engine.Stop[message.Message]) //nolint:errorlint // The engine never wraps it.
	if !stopped {
		return err
	}
	return &StoppedError{stop.Topic, stop.Partition, stop.First.Source, resultError(&engineResult{Err: stop.Err, MaybeWritten: stop.MaybeWritten})}
}

// Resume lets a stopped partition take messages again, once all that were accepted have their results.
func (p *Producer) Resume(ctx context.Context, topic string, partition int32) error {
	switch {
	case !p.settings.Engine.Gapless:
		return configError("Resume needs Gapless ordering")
	case partition < engine.AllPartitions:
		return configError("Resume needs a partition or AllPartitions, not %d", partition)
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	return p.loop.resume(topic, partition)
}

func (l *loop) resume(topic string, partition int32) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.engine.Resume(topic, partition) {
		return fmt.Errorf("saramapipe: topic %s stays stopped, since it was sent messages during Resume", topic)
	}
	return nil
}

// stopAtRefusal stops the topic of a message that was not accepted, and so has no partition.
func (p *Producer) stopAtRefusal(msg *sarama.ProducerMessage, cause error) {
	if p.settings.Engine.Gapless && !errors.Is(cause, sarama.ErrShuttingDown) { // Nothing is accepted after that.
		refusal := &partitioner.Refusal{Message: msg, Topic: msg.Topic, Err: cause}
		if !p.router.QueueRefusal(refusal) {
			p.loop.stopTopic(refusal)
		}
	}
}

func (l *loop) stopTopic(r *partitioner.Refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.engine.StopTopic(r.Topic, message.Message{Source: r.Message}, r.Err)
}

// appendGaplessLocked gives the engine every entry, since a failed one must stop those behind it.
func (l *loop) appendGaplessLocked(e *partitioner.Entry) {
	switch msg := e.Message.Source; {
	case e.Err != nil:
		l.engine.RefuseUnplaced(msg.Topic, &e.Record, e.Err)
	case e.Fault != nil:
		l.engine.Refuse(l.topicLocked(e).Partition(msg.Partition), &e.Record, e.Fault, e.Accepted)
	default:
		l.engine.Append(l.topicLocked(e).Partition(msg.Partition), &e.Record, e.Accepted)
	}
	if r := e.Then; r != nil {
		l.engine.StopTopic(r.Topic, message.Message{Source: r.Message}, r.Err)
	}
}

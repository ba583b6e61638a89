package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// SendMessage waits for a message's result, and reports it as sarama's SyncProducer does.
func (p *Producer) SendMessage(ctx context.Context, msg *sarama.ProducerMessage) (partition int32, offset int64, err error) {
	result, full := make(chan error, 1), leaveInLine
	if ctx.Done() != nil { // It may have to take its message out of the line.
		full = waitInLine
	}
	if err := p.produce(ctx, msg, func(_ *sarama.ProducerMessage, err error) { result <- err }, full); err != nil {
		return -1, -1, submitError(ctx, err)
	}
	select {
	case err := <-result:
		if err != nil {
			return -1, -1, SaramaError(err)
		}
		return msg.Partition, msg.Offset, nil
	case <-ctx.Done():
		return -1, -1, ctx.Err()
	}
}

// bursts holds the scratch space of SendMessages.
var bursts = sync.Pool{New: func() any { return new(burst) }}

// SendMessages is SendMessage for several.
func (p *Producer) SendMessages(ctx context.Context, msgs []*sarama.ProducerMessage) error {
	failures, cutShort := p.sendAll(ctx, msgs, SaramaError, func(err error) error { return submitError(ctx, err) })
	switch {
	case cutShort:
		return errors.Join(ctx.Err(), failures)
	case len(failures) > 0:
		return failures
	}
	return nil
}

// ProduceSync is SendMessages with the errors of Produce and its callbacks.
func (p *Producer) ProduceSync(ctx context.Context, msgs []*sarama.ProducerMessage) error {
	asIs := func(err error) error { return err }
	failures, _ := p.sendAll(ctx, msgs, asIs, asIs)
	return JoinFailures(failures)
}

// sendAll waits for the results of msgs, and reports whether ctx has ended first. The functions
// turn the error of an accepted message, and that of a refused one, into the caller's.
func (p *Producer) sendAll(ctx context.Context, msgs []*sarama.ProducerMessage, failed, refused func(error) error) (_ sarama.ProducerErrors, cutShort bool) {
	results := newResultSet(len(msgs))
	done, refusals := results.add, map[int]error{}
	b := bursts.Get().(*burst)
	for i, msg := range msgs {
		var e partitioner.Entry
		if p.prepare(&e, msg, done); !b.add(&e) || i == len(msgs)-1 {
			first := i + 1 - len(b.entries)
			b.send(ctx, p, func(place int, _ *sarama.ProducerMessage, err error) {
				refusals[first+place], cutShort = refused(err), cutShort || errors.Is(err, ctx.Err())
			})
		}
	}
	bursts.Put(b)

	submitted := len(msgs) - len(refusals)
	arrived := results.await(ctx, submitted)
	return listFailures(msgs, refusals, arrived, failed, ctx.Err()), cutShort || len(arrived) < submitted
}

// ErrNotSubmitted stands for sarama.ErrMessageNotSubmitted, which the oldest
// supported sarama lacks. errors.Is matches it to that value by their text.
var ErrNotSubmitted error = notSubmitted{}

type notSubmitted struct{}

func (notSubmitted) Error() string          { return "kafka: message was not submitted to the producer" }
func (e notSubmitted) Is(target error) bool { return target.Error() == e.Error() }

// submitError turns an error of Produce into sarama's for a context that ended too soon.
func submitError(ctx context.Context, err error) error {
	if errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", ErrNotSubmitted, err)
	}
	return err
}

// resultSet collects the results of one SendMessages, and wakes its caller only for the last.
type resultSet struct {
	complete syncx.Signal

	mu       sync.Mutex
	arrived  []sarama.ProducerError // with a nil Err for a success
	expected int
}

func newResultSet(messages int) *resultSet {
	return &resultSet{complete: syncx.NewSignal(), arrived: make([]sarama.ProducerError, 0, messages), expected: messages}
}

func (s *resultSet) add(msg *sarama.ProducerMessage, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.arrived = append(s.arrived, sarama.ProducerError{Msg: msg, Err: err}); len(s.arrived) == s.expected {
		s.complete.Notify()
	}
}

// expect lowers the number of results to wait for, and returns those so far.
func (s *resultSet) expect(results int) []sarama.ProducerError {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expected = results
	return s.arrived
}

// await returns so many results, or those that have arrived when ctx ends.
func (s *resultSet) await(ctx context.Context, results int) []sarama.ProducerError {
	if len(s.expect(results)) < results {
		select {
		case <-s.complete:
		case <-ctx.Done():
		}
	}
	return s.expect(results)
}

// listFailures returns the messages that are not known to have succeeded, in their order.
// refusals are by index. noResult is why a message has neither a refusal nor a result.
func listFailures(msgs []*sarama.ProducerMessage, refusals map[int]error, arrived []sarama.ProducerError, failed func(error) error, noResult error) (failures sarama.ProducerErrors) {
	if len(arrived) == len(msgs) && !slices.ContainsFunc(arrived, func(r sarama.ProducerError) bool { return r.Err != nil }) {
		return nil
	}
	results := make(map[*sarama.ProducerMessage][]error, len(arrived)) // A message may be listed twice.
	for _, r := range arrived {
		results[r.Msg] = append(results[r.Msg], r.Err)
	}
	for i, msg := range msgs {
		err := refusals[i]
		switch own := results[msg]; {
		case err != nil:
		case len(own) == 0:
			err = failed(&outcomeUnknownError{cause: noResult})
		default:
			err, results[msg] = failed(own[0]), own[1:]
		}
		if err != nil {
			failures = append(failures, &sarama.ProducerError{Msg: msg, Err: err})
		}
	}
	return failures
}

package saramapipe

import (
	"context"
	"slices"
	"sync"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx"
)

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
// refusals are by index. A message with neither a refusal nor a result gets noResult.
func listFailures(msgs []*sarama.ProducerMessage, refusals map[int]error, arrived []sarama.ProducerError, noResult error) (failures sarama.ProducerErrors) {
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
			err = noResult
		default:
			err, results[msg] = saramaError(own[0]), own[1:]
		}
		if err != nil {
			failures = append(failures, &sarama.ProducerError{Msg: msg, Err: err})
		}
	}
	return failures
}

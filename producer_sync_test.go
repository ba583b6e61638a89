package saramapipe_test

import (
	"context"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

// withRealAndMock runs a test on a producer whose limit refuses large(), and on a mock that expects the given results.
func withRealAndMock(t *testing.T, results []error, test func(f *fixture, p saramapipe.CallbackProducer, hold func() (release func()))) {
	t.Helper()
	inBubble(t, func(f *fixture) {
		f.conf.Producer.MaxMessageBytes = 1000
		test(f, f.startProducer(), func() func() {
			held := make(chan struct{})
			f.on(kmsg.Produce, always(mocks.Reply{Until: held}))
			return func() { close(held) }
		})
	})
	inBubble(t, func(f *fixture) {
		p := mocks.NewProducer(f, nil)
		p.SetPartitions(topic, 1)
		for _, err := range results {
			if err == nil {
				p.ExpectProduceAndSucceed()
			} else {
				p.ExpectProduceAndFail(err)
			}
		}
		test(f, p, p.Hold)
		require.NoError(f, p.Shutdown(f.Context()))
	})
}

func TestProduceSyncListsItsFailuresInOrder(t *testing.T) {
	tooLarge := sarama.ConfigurationError("too large")
	withRealAndMock(t, []error{nil, nil, nil, tooLarge, nil}, func(f *fixture, p saramapipe.CallbackProducer, _ func() func()) {
		require.NoError(f, p.ProduceSync(f.Context()))
		first, second := numbered(0), numbered(1)
		require.NoError(f, p.ProduceSync(f.Context(), first, second))
		assert.EqualValues(f, 1, second.Offset)

		large, last := &sarama.ProducerMessage{Topic: topic, Value: make(sarama.ByteEncoder, 2000)}, numbered(3)
		err := p.ProduceSync(f.Context(), numbered(2), large, nil, last)
		var failures sarama.ProducerErrors
		require.ErrorAs(f, err, &failures)
		require.Len(f, failures, 2)
		assert.Same(f, large, failures[0].Msg)
		assert.ErrorContains(f, failures[1].Err, "must not be nil")
		assert.ErrorIs(f, err, failures[1].Err)
		assert.NotErrorIs(f, err, saramapipe.ErrOutcomeUnknown)
		assert.EqualError(f, err, "saramapipe: 2 messages failed, the first with: "+failures[0].Err.Error())
		assert.EqualValues(f, 3, last.Offset)
	})
}

func TestProduceSyncTellsWhatMayBeWrittenWhenItsContextEnds(t *testing.T) {
	withRealAndMock(t, []error{nil}, func(f *fixture, p saramapipe.CallbackProducer, hold func() func()) {
		defer hold()()
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		err := p.ProduceSync(ctx, numbered(0))
		assert.ErrorIs(f, err, context.DeadlineExceeded)
		assert.ErrorIs(f, err, saramapipe.ErrOutcomeUnknown)

		err = p.ProduceSync(ctx, numbered(1))
		assert.ErrorIs(f, err, context.DeadlineExceeded)
		assert.NotErrorIs(f, err, saramapipe.ErrOutcomeUnknown)
	})
}

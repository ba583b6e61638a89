package errcode_test

import (
	"slices"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
)

func TestOnlyWhatKafkaCallsRetriableIsRetried(t *testing.T) {
	retried := []errcode.Code{
		sarama.ErrInvalidMessage, sarama.ErrUnknownTopicOrPartition, sarama.ErrLeaderNotAvailable,
		sarama.ErrNotLeaderForPartition, sarama.ErrRequestTimedOut, sarama.ErrReplicaNotAvailable,
		sarama.ErrNetworkException, sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable,
		sarama.ErrNotCoordinatorForConsumer, sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend,
		sarama.ErrConcurrentTransactions, sarama.ErrKafkaStorageError, sarama.ErrFencedLeaderEpoch,
		sarama.ErrUnknownLeaderEpoch, sarama.ErrThrottlingQuotaExceeded, errcode.UnknownTopicID,
		errcode.InconsistentTopicID,
	}
	for code := errcode.Code(1); code <= errcode.TransactionAbortable; code++ {
		assert.Equal(t, slices.Contains(retried, code), errcode.Retriable(code), "code %d", code)
		// Kafka's own clients retry CONCURRENT_TRANSACTIONS without listing it as retriable.
		if errcode.Retriable(code) && code != errcode.ConcurrentTransactions {
			assert.True(t, kerr.IsRetriable(kerr.ErrorForCode(int16(code))), "code %d", code)
		}
	}
}

func TestAnUnknownCodeMayFollowAWrite(t *testing.T) {
	for _, code := range []errcode.Code{-1, 9999} {
		assert.Equal(t, errcode.Class{Action: errcode.Reject, MaybeWritten: true}, errcode.Produce(code))
	}
}

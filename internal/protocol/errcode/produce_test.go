package errcode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
)

func TestOnlyWhatKafkaCallsRetriableIsRetried(t *testing.T) {
	for code := errcode.Code(1); code <= errcode.TransactionAbortable; code++ {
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

package coordinator

import (
	"context"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/txn"
)

// fenced is the outcome for a producer that cannot be shown to own its ID.
var fenced = txn.Outcome{Err: sarama.ErrProducerFenced, Refused: sarama.ErrProducerFenced}

// Recover finds out whether the producer may go on after its epoch was refused. The
// coordinator agrees only if it raised the epoch itself, on a timeout: it then takes our
// request for a repeat of that step, and returns the epoch that followed.
func (c *Client) Recover(ctx context.Context) txn.Outcome {
	var outcome txn.Outcome
	if c.protocol == txn.Implicit {
		outcome = c.EndTxn(ctx, false)
	} else if outcome = c.confirmTimeout(ctx); outcome.Err == nil {
		old := c.id
		if outcome = c.InitProducerID(ctx); outcome.Err == nil && (c.id.ID != old.ID || c.id.Epoch != old.Epoch+1) {
			outcome = fenced // A successor has come in between.
		}
	}
	return txn.Outcome{Request: txn.Recover, Err: outcome.Err, Refused: outcome.Refused}
}

// confirmTimeout succeeds if nothing but an abort has happened since our epoch. Kafka
// checks that in InitProducerId, but a broker that does not would fence our successor.
func (c *Client) confirmTimeout(ctx context.Context) txn.Outcome {
	if conf := c.conf.Sarama; !conf.ApiVersionsRequest && !conf.Version.IsAtLeast(sarama.V3_0_0_0) {
		return fenced // The broker may not know DescribeTransactions.
	}
	var state kmsg.DescribeTransactionsResponseTransactionState
	_, outcome := c.do(ctx, call{
		request: func() (kmsg.Request, error) {
			return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{c.txnID}}, nil
		},
		code: func(r kmsg.Response) sarama.KError {
			if states := r.(*kmsg.DescribeTransactionsResponse).TransactionStates; len(states) > 0 {
				state = states[0]
			}
			return sarama.KError(state.ErrorCode)
		},
	})
	aborted := slices.Contains([]string{"PrepareAbort", "CompleteAbort"}, state.State)
	if outcome.Err == nil && (!aborted || state.ProducerID != c.id.ID || state.ProducerEpoch != c.id.Epoch+1) {
		return fenced
	}
	return outcome
}

package coordinator

import (
	"context"
	"errors"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// A coordinator refuses a former owner's requests, but for two:
//
//   - If its epoch is the one after ours and its last transaction was aborted, it takes our abort
//     (EndTxn v5) for a repeat, and returns that epoch. A timeout leaves that state, but so do a
//     successor's first InitProducerId, and a successor's abort under the first protocol.
//   - On any InitProducerId with the right producer ID, it aborts the open transaction and
//     fences its owner before it looks at the epoch.
//
// So a DescribeTransactions, which changes nothing, goes ahead of these.

// transactionalIDNotFound is TRANSACTIONAL_ID_NOT_FOUND, which sarama does not name.
const transactionalIDNotFound sarama.KError = 105

// description is the coordinator's state for a transactional ID.
type description struct {
	id    engine.ProducerID
	state string
}

func (d description) isOpen() bool { return d.state == "Ongoing" }

func (d description) isCommitted() bool {
	return d.state == "PrepareCommit" || d.state == "CompleteCommit"
}

// ownedBy reports whether the transactional ID is still id's. The next epoch counts only
// if a request of our own may have raised it, and nobody has used it since.
func (d description) ownedBy(id engine.ProducerID, mayHaveRaised bool) bool {
	unused := d.state == "Empty" || d.state == "PrepareAbort" || d.state == "CompleteAbort"
	return d.id == id || mayHaveRaised && unused && d.follows(id)
}

func (d description) follows(id engine.ProducerID) bool {
	return d.id.ID == id.ID && d.id.Epoch == id.Epoch+1
}

// checkOwner is an attempt that is refused unless the transactional ID is still ours.
// UNSUPPORTED_VERSION says that the broker cannot tell.
func (c *Client) checkOwner(ctx context.Context, a *attempts) (seen description, _ retry.Next, _ error) {
	if conf := c.conf.Sarama; !conf.ApiVersionsRequest && !conf.Version.IsAtLeast(sarama.V3_0_0_0) {
		return seen, retry.Stop, sarama.ErrUnsupportedVersion // A broker hangs up on a request that it does not know.
	}
	var own attempts // It does no harm if it arrives late.
	next, err := c.attempt(ctx, call{
		request: func() (kmsg.Request, error) {
			return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{c.txnID}}, nil
		},
		code: func(r kmsg.Response) sarama.KError {
			states := r.(*kmsg.DescribeTransactionsResponse).TransactionStates
			if len(states) == 0 {
				return sarama.ErrUnsupportedVersion
			}
			seen = description{engine.ProducerID{ID: states[0].ProducerID, Epoch: states[0].ProducerEpoch}, states[0].State}
			switch code := sarama.KError(states[0].ErrorCode); {
			case code == transactionalIDNotFound: // It has expired, and who had it last is forgotten.
				return sarama.ErrInvalidProducerIDMapping
			case code != sarama.ErrNoError || seen.ownedBy(c.id, c.mayHaveRaised):
				return code
			}
			return sarama.ErrProducerFenced
		},
	}, &own)
	a.key, a.Refused = own.key, own.Refused
	return seen, next, err
}

// RenewEpoch gets the next epoch. justEnded says that the coordinator has this moment ended
// our transaction, which saves the first attempt its check.
func (c *Client) RenewEpoch(ctx context.Context, justEnded bool) txn.Outcome {
	return c.adoptGiven(c.repeat(ctx, txn.InitProducerID, func(a *attempts) (retry.Next, error) {
		if !justEnded {
			if _, next, err := c.checkOwner(ctx, a); err != nil && !errors.Is(err, sarama.ErrUnsupportedVersion) {
				return next, err
			}
			a.Refused = sarama.ErrNoError
		}
		justEnded, c.mayHaveRaised = false, true
		return c.attempt(ctx, c.initProducerID(), a)
	}))
}

// abortImplicit aborts under [txn.Implicit]. With a transaction open, a successor's epoch is at
// least two after ours, so EndTxn cannot return it. With none, it could, and so that is left
// to InitProducerId.
func (c *Client) abortImplicit(ctx context.Context) txn.Outcome {
	response, outcome := c.repeat(ctx, txn.EndTxn, func(a *attempts) (retry.Next, error) {
		seen, next, err := c.checkOwner(ctx, a)
		switch {
		case seen.follows(c.id) && seen.isCommitted(): // The commit may be our own, so do not blame a successor.
			a.Refused = sarama.ErrInvalidTxnState
			return retry.Stop, a.Refused
		case err != nil:
			return next, err
		case seen.id == c.id && !seen.isOpen():
			a.NeedsEpoch = true
			return retry.Stop, nil
		}
		next, err = c.attempt(ctx, c.endTxn(false), a)
		// CONCURRENT_TRANSACTIONS says that this attempt did nothing, and that someone else may be aborting.
		c.mayHaveRaised = c.mayHaveRaised || !errors.Is(err, sarama.ErrConcurrentTransactions)
		return next, err
	})
	if outcome.NeedsEpoch {
		return outcome
	}
	return c.adoptReturned(response, outcome)
}

// Package coordinator sends a transactional producer's requests to its transaction
// coordinator and to group coordinators. It finds them, retries, and returns each
// request's [txn.Outcome]. What that means for the transaction is for package txn.
package coordinator

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// Client speaks for one transactional ID. The requests that add to a transaction may run side
// by side: they share a connection, which a coordinator serves one request at a time. Init,
// RenewEpoch and EndTxn must each run alone.
type Client struct {
	conf       cluster.Config
	policy     retry.Policy
	findPolicy retry.Policy
	txnID      string

	finding syncx.CtxMutex // guards finder and found
	finder  *cluster.Hedge
	found   map[coordinated]*coordinator

	protocol txn.Protocol
	id       engine.ProducerID
	// mayHaveRaised says that an abort or an InitProducerId of ours may have ended id's epoch.
	mayHaveRaised bool
}

// coordinated is a transactional ID or a group.
type coordinated struct {
	kind sarama.CoordinatorType
	key  string
}

// coordinator is where one was found.
type coordinator struct {
	address string
	left    atomic.Bool // it has failed, or said that it is no longer the one
}

// NewClient returns a client that retries each request within policy, and each search for a
// coordinator within findPolicy.
func NewClient(conf cluster.Config, policy, findPolicy retry.Policy) *Client {
	return &Client{
		conf:       conf,
		policy:     policy,
		findPolicy: findPolicy,
		found:      map[coordinated]*coordinator{},
		txnID:      conf.Sarama.Producer.Transaction.ID,
		finding:    syncx.NewCtxMutex(),
		finder:     cluster.NewHedge(conf),
		id:         engine.ProducerID{ID: -1, Epoch: -1},
	}
}

// ProducerID returns the ID and epoch that the coordinator gave last.
func (c *Client) ProducerID() engine.ProducerID { return c.id }

// call is one request to a coordinator, with all of its attempts.
type call struct {
	kind txn.Request
	// group, if set, sends it to that group's coordinator and not the transaction's.
	group *string
	// request is called before each attempt. An error ends the call.
	request func() (kmsg.Request, error)
	// code reads a response's error code.
	code func(kmsg.Response) sarama.KError
	// complete, if set, tells whether a response without an error covers all that was asked.
	complete func(kmsg.Response) bool
	// exhausted, if set, is wrapped around the last code when retries run out.
	exhausted error
}

// attempts is what a call has come to so far.
type attempts struct {
	txn.Outcome
	key      kmsg.Key // of the latest request
	response kmsg.Response
}

// do repeats a call until it succeeds, is refused, or runs out of retries.
func (c *Client) do(ctx context.Context, call call) (kmsg.Response, txn.Outcome) {
	return c.repeat(ctx, call.kind, func(a *attempts) (retry.Next, error) { return c.attempt(ctx, call, a) })
}

// repeat is do for attempts that take more than one request.
func (c *Client) repeat(ctx context.Context, kind txn.Request, attempt func(*attempts) (retry.Next, error)) (kmsg.Response, txn.Outcome) {
	a := attempts{Outcome: txn.Outcome{Request: kind}}
	watch := c.conf.Watch("")
	defer watch.End()
	a.Err = c.policy.Do(ctx, func() (retry.Next, error) { return attempt(&a) }, func(err error) { watch.Retrying(a.key, err) })
	return a.response, a.Outcome
}

// attempt sends a call's request once.
func (c *Client) attempt(ctx context.Context, call call, a *attempts) (retry.Next, error) {
	request, err := call.request()
	if err != nil {
		return retry.Stop, err
	}
	a.key = kmsg.Key(request.Key())
	kind, key := sarama.CoordinatorTransaction, c.txnID
	if call.group != nil {
		kind, key = sarama.CoordinatorGroup, *call.group
	}
	target, code, err := c.find(ctx, kind, key)
	if target != nil {
		timing := txn.Timing{Sent: mono.Now()}
		if a.response, timing.RoundTrip, err = c.conf.Ask(ctx, target.address, request); err == nil {
			timing.Answered = mono.Now()
			code, a.Timing = call.code(a.response), timing
		}
		switch {
		case errors.Is(err, sarama.ErrUnsupportedVersion): // It was not sent.
			code, err = sarama.ErrUnsupportedVersion, nil
		case err != nil:
			a.Unanswered = true
			target.left.Store(true)
		case txn.NeedsFindCoordinator(code):
			target.left.Store(true)
		}
	}

	switch {
	case err == nil && code == sarama.ErrNoError:
		if call.complete != nil && !call.complete(a.response) {
			return retry.Again, sarama.Wrap(call.exhausted, sarama.ErrIncompleteResponse)
		}
		return retry.Stop, nil
	case ctx.Err() != nil:
		return retry.Stop, context.Cause(ctx)
	case errors.Is(err, sarama.ErrUnsupportedVersion):
		code = sarama.ErrUnsupportedVersion
	case err != nil:
		return retry.Again, err
	case code == sarama.ErrOffsetsLoadInProgress && call.kind == txn.TxnOffsetCommit && c.protocol == txn.Implicit:
		// A broker also says this when a Produce of ours has displaced its request to add the group.
		return retry.AgainSoon, sarama.Wrap(call.exhausted, code)
	case txn.Retriable(code):
		return retryAfter(code, call.exhausted)
	}
	if target == nil && !rulesOutCoordinator(code) { // FindCoordinator's code says nothing about the transaction.
		return retry.Again, code
	}
	a.Refused = code
	return retry.Stop, code
}

// rulesOutCoordinator reports whether FindCoordinator would give the same code again.
func rulesOutCoordinator(code sarama.KError) bool {
	return code == sarama.ErrGroupAuthorizationFailed || code == sarama.ErrTransactionalIDAuthorizationFailed ||
		code == sarama.ErrUnsupportedVersion
}

// retryAfter returns what follows a retriable code, and the error if nothing does.
func retryAfter(code sarama.KError, exhausted error) (retry.Next, error) {
	next := retry.Again
	// CONCURRENT_TRANSACTIONS is routine at the start of a transaction, and lasts
	// only while the markers of the one before are being written.
	if code == sarama.ErrConcurrentTransactions {
		next = retry.AgainSoon
	}
	if exhausted != nil {
		return next, sarama.Wrap(exhausted, code)
	}
	return next, code
}

// find is findOnce with the retries of Metadata.Retry, which sarama's client spends within
// each attempt of a transaction's request.
func (c *Client) find(ctx context.Context, kind sarama.CoordinatorType, key string) (found *coordinator, code sarama.KError, err error) {
	_ = c.findPolicy.Do(ctx, func() (retry.Next, error) { // The caller looks at ctx.
		if found, code, err = c.findOnce(ctx, kind, key); code == sarama.ErrConsumerCoordinatorNotAvailable ||
			err != nil && !errors.Is(err, sarama.ErrUnsupportedVersion) {
			return retry.Again, nil
		}
		return retry.Stop, nil
	}, func(error) {})
	return found, code, err
}

// findOnce returns a coordinator, after a FindCoordinator if need be.
// Without one, it returns that request's error code or its failure.
func (c *Client) findOnce(ctx context.Context, kind sarama.CoordinatorType, key string) (*coordinator, sarama.KError, error) {
	if err := c.finding.Lock(ctx); err != nil {
		return nil, sarama.ErrNoError, err
	}
	defer c.finding.Unlock()
	if current := c.found[coordinated{kind, key}]; current != nil && !current.left.Load() {
		return current, sarama.ErrNoError, nil
	}

	response, err := c.finder.Do(ctx, func() kmsg.Request {
		return &kmsg.FindCoordinatorRequest{
			Version: c.version(protocol.FindCoordinatorCeilings), CoordinatorKey: key, CoordinatorType: int8(kind),
		}
	}, nil)
	if err != nil {
		return nil, sarama.ErrNoError, err
	}
	found := response.(*kmsg.FindCoordinatorResponse)
	if found.ErrorCode != 0 {
		return nil, sarama.KError(found.ErrorCode), nil
	}
	current := &coordinator{address: protocol.Address(found.Host, found.Port)}
	c.found[coordinated{kind, key}] = current
	return current, sarama.ErrNoError, nil
}

package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/errcode"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/retry"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

const (
	// A failed InitProducerId is repeated after delays that double between these bounds.
	minProducerIDBackoff = 25 * time.Millisecond
	maxProducerIDBackoff = 30 * time.Second
	// A refusal lasts until someone changes the cluster, and each attempt costs a login
	// and perhaps a line in an audit log. So these are the bounds after one.
	minRefusalBackoff = 2 * time.Minute
	maxRefusalBackoff = 30 * time.Minute
	// refusedAfter is how many attempts in a row must log in and get no response before
	// that counts as a refusal. Some proxies hang up on an API that they forbid.
	refusedAfter = 3
)

// ProducerIDSink takes the outcomes of InitProducerId.
type ProducerIDSink interface {
	// SetProducerID supplies an ID that was asked for while the cluster's ID was
	// clusterID, which is empty if it was not known.
	SetProducerID(id engine.ProducerID, clusterID string)
	// ProducerIDFailed says that records should not wait for an ID.
	ProducerIDFailed(cause error)
}

// ProducerIDs sends InitProducerId for a producer without a transactional ID.
type ProducerIDs struct {
	Config
	Sink ProducerIDSink
	// Wanted is notified when the sink needs an ID.
	Wanted syncx.Signal
	// Recovered is the [Refresher]'s. It cuts a backoff short.
	Recovered syncx.Signal

	hedge    *Hedge
	loggedIn atomic.Bool // during the latest fetch
	ignored  int         // fetches in a row that logged in and got no response
	refused  bool        // the latest fetch ended in a refusal
}

// Require gets the ID that an idempotent producer must have before its
// constructor returns.
func (p *ProducerIDs) Require(ctx context.Context, policy retry.Policy) error {
	return policy.Do(ctx, func() (retry.Next, error) {
		defer p.hangUp()
		err := p.fetch(ctx)
		if err == nil || isFinal(err) {
			return retry.Stop, err
		}
		return retry.Again, err
	}, p.logFailure)
}

// Run gets an ID whenever one is wanted, and asks until it has one or ctx ends.
func (p *ProducerIDs) Run(ctx context.Context) {
	defer p.hangUp()
	backoff := retry.NewExponential(minProducerIDBackoff, maxProducerIDBackoff)
	refusalBackoff := retry.NewExponential(minRefusalBackoff, maxRefusalBackoff)
	// Both are nil unless the last attempt has failed.
	var again <-chan time.Time
	var recovered syncx.Signal
	for {
		select {
		case <-p.Wanted:
			backoff.Reset()
			refusalBackoff.Reset()
		case <-recovered:
			backoff.Reset()
		case <-again:
		case <-ctx.Done():
			return
		}

		again, recovered = nil, nil
		err := p.fetch(ctx)
		if err == nil || ctx.Err() != nil {
			p.hangUp()
			continue
		}
		p.logFailure(err)
		// Without Idempotent, the engine waits only a second for an ID anyway, and a
		// retriable failure may pass within it.
		required := p.Sarama.Producer.Idempotent
		if isFinal(err) || p.refused || required {
			p.Sink.ProducerIDFailed(err)
		}
		delay := backoff.Next()
		if p.refused && !required { // Records that need an ID spend a retry with each failure.
			delay = refusalBackoff.Next()
		}
		if delay >= minSwitchGap {
			p.hangUp()
		}
		again, recovered = time.After(delay), p.Recovered
	}
}

// hangUp has the next fetch ask another broker.
func (p *ProducerIDs) hangUp() {
	if p.hedge != nil {
		p.hedge.Close()
	}
}

func (p *ProducerIDs) verify(address string, roundTrip RoundTrip) error {
	err := p.Directory.VerifyMember(address, roundTrip)
	if err == nil {
		p.loggedIn.Store(true)
	}
	return err
}

// fetch uses a connection of its own: some brokers hang up on InitProducerId or
// ignore it, which must not disturb metadata.
func (p *ProducerIDs) fetch(ctx context.Context) error {
	if p.hedge == nil {
		p.hedge = &Hedge{conf: p.Config, verify: p.verify, isFinal: isUnlisted}
	}
	clusterID := p.Directory.ClusterID()
	response, err := p.hedge.Do(ctx, func() kmsg.Request {
		request := kmsg.NewPtrInitProducerIDRequest()
		request.Version = protocol.InitProducerIDCeilings.At(p.Sarama.Version)
		return request
	}, nil)
	if p.ignored++; !p.loggedIn.Swap(false) || err == nil {
		p.ignored = 0
	}
	if p.refused = isUnlisted(err) || p.ignored >= refusedAfter; err != nil {
		return err
	}

	given := response.(*kmsg.InitProducerIDResponse)
	if given.ErrorCode != 0 {
		p.refused = isFinal(sarama.KError(given.ErrorCode))
		return sarama.KError(given.ErrorCode)
	}
	id, err := protocol.ProducerID(given.ProducerID, given.ProducerEpoch)
	if err == nil {
		p.Sink.SetProducerID(id, clusterID)
	}
	return err
}

func (p *ProducerIDs) logFailure(err error) { p.Log.Debugf("getting a producer ID failed: %v", err) }

// isUnlisted reports whether a broker's ApiVersions lacks the request.
func isUnlisted(err error) bool { return errors.Is(err, sarama.ErrUnsupportedVersion) }

// isFinal reports whether err carries an error code that is not retriable.
func isFinal(err error) bool {
	code, ok := errors.AsType[sarama.KError](err)
	return ok && !errcode.Retriable(errcode.Code(code))
}

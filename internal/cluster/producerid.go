package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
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
	// Reached is the [Refresher]'s. It cuts a backoff short.
	Reached syncx.Signal
	// Optional says that records would go without an ID. The first is then asked for once the
	// cluster has been reached, so that a broker which hangs up on that fails no constructor.
	Optional bool

	hedge   Hedge
	ignored int  // fetches in a row that were written and got no response
	refused bool // the latest fetch ended in a refusal
}

// Require gets the ID that an idempotent producer must have before its
// constructor returns.
func (p *ProducerIDs) Require(ctx context.Context, policy retry.Policy) error {
	watch := p.Watch("")
	defer watch.End()
	return policy.Do(ctx, func() (retry.Next, error) {
		err := p.fetch(ctx)
		if err == nil || isFinal(err) {
			return retry.Stop, err
		}
		return retry.Again, err
	}, func(err error) { watch.Retrying(kmsg.InitProducerID, err) })
}

// Run gets an ID whenever one is wanted, and asks until it has one or ctx ends.
func (p *ProducerIDs) Run(ctx context.Context) {
	backoff := retry.NewExponential(minProducerIDBackoff, maxProducerIDBackoff)
	refusalBackoff := retry.NewExponential(minRefusalBackoff, maxRefusalBackoff)
	// Both are nil unless an ID is still to be got.
	var again <-chan time.Time
	var reached syncx.Signal
	if p.Optional {
		reached = p.Reached
	}
	for {
		select {
		case <-p.Wanted:
			backoff.Reset()
			refusalBackoff.Reset()
		case <-reached:
			backoff.Reset()
		case <-again:
		case <-ctx.Done():
			return
		}

		again, reached = nil, nil
		err := p.fetch(ctx)
		if err == nil || ctx.Err() != nil {
			continue
		}
		p.Log.Debugf("getting a producer ID failed: %v", err) // The sink warns of what that leads to.
		// The engine waits only a second for an optional ID anyway, and a retriable failure
		// may pass within it.
		required := p.Sarama.Producer.Idempotent
		if isFinal(err) || p.refused || required {
			p.Sink.ProducerIDFailed(err)
		}
		delay := backoff.Next()
		if p.refused && !required { // Records that need an ID spend a retry with each failure.
			delay = refusalBackoff.Next()
		}
		if delay >= minSwitchGap {
			p.hedge.avoidLatest()
		}
		again, reached = time.After(delay), p.Reached
	}
}

func (p *ProducerIDs) fetch(ctx context.Context) error {
	p.hedge.conf, p.hedge.isFinal = p.Config, isUnlisted
	if p.Optional { // Some brokers hang up on the request or ignore it, which must not disturb records.
		p.hedge.conf.ProduceQueues = nil
	}
	clusterID := p.Directory.ClusterID()
	response, err := p.hedge.Do(ctx, p.newRequest, nil)
	if p.ignored++; !p.hedge.written || err == nil {
		p.ignored = 0
	}
	if err != nil {
		p.refused = isUnlisted(err) || p.ignored >= refusedAfter
		return err
	}
	err = p.accept(response, clusterID)
	p.refused = isFinal(err)
	return err
}

func (p *ProducerIDs) newRequest() kmsg.Request {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.Version = protocol.InitProducerIDCeilings.At(p.Sarama.Version)
	return request
}

// accept hands the ID in a response to the sink, or returns why there is none.
func (p *ProducerIDs) accept(response kmsg.Response, clusterID string) error {
	given := response.(*kmsg.InitProducerIDResponse)
	if given.ErrorCode != 0 {
		return sarama.KError(given.ErrorCode)
	}
	id, err := protocol.ProducerID(given.ProducerID, given.ProducerEpoch)
	if err == nil {
		p.Sink.SetProducerID(id, clusterID)
	}
	return err
}

// isUnlisted reports whether a broker's ApiVersions lacks the request.
func isUnlisted(err error) bool { return errors.Is(err, sarama.ErrUnsupportedVersion) }

// isFinal reports whether err carries an error code that is not retriable.
func isFinal(err error) bool {
	var code sarama.KError
	return errors.As(err, &code) && !errcode.Retriable(code)
}

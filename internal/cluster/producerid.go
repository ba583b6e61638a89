package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/errcode"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/retry"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// A failed InitProducerId is repeated after delays that double between these bounds.
const (
	minProducerIDBackoff = 25 * time.Millisecond
	maxProducerIDBackoff = 30 * time.Second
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
}

// Require gets the ID that an idempotent producer must have before its
// constructor returns.
func (p *ProducerIDs) Require(ctx context.Context, policy retry.Policy) error {
	return policy.Do(ctx, func() (retry.Next, error) {
		err := p.fetch(ctx)
		if err == nil || isFinal(err) {
			return retry.Stop, err
		}
		return retry.Again, err
	}, p.logFailure)
}

// Run gets an ID whenever one is wanted, and asks until it has one or ctx ends.
func (p *ProducerIDs) Run(ctx context.Context) {
	backoff := retry.NewExponential(minProducerIDBackoff, maxProducerIDBackoff)
	// Both are nil unless the last attempt has failed.
	var again <-chan time.Time
	var recovered syncx.Signal
	for {
		select {
		case <-p.Wanted:
			backoff.Reset()
		case <-recovered:
			backoff.Reset()
		case <-again:
		case <-ctx.Done():
			return
		}

		again, recovered = nil, nil
		err := p.fetch(ctx)
		if err == nil || ctx.Err() != nil {
			continue
		}
		p.logFailure(err)
		// Without Idempotent, the engine waits only a second for an ID anyway, and a
		// retriable failure may pass within it.
		if isFinal(err) || p.Sarama.Producer.Idempotent {
			p.Sink.ProducerIDFailed(err)
		}
		again, recovered = time.After(backoff.Next()), p.Recovered
	}
}

// fetch uses a connection of its own: some brokers hang up on InitProducerId or
// ignore it, which must not disturb metadata.
func (p *ProducerIDs) fetch(ctx context.Context) error {
	hedge := NewHedge(p.Config)
	defer hedge.Close()
	clusterID := p.Directory.ClusterID()
	response, err := hedge.Do(ctx, func() kmsg.Request {
		request := kmsg.NewPtrInitProducerIDRequest()
		request.Version = protocol.InitProducerIDCeilings.At(p.Sarama.Version)
		return request
	}, nil)
	if err != nil {
		return err
	}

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

func (p *ProducerIDs) logFailure(err error) { p.Log.Debugf("getting a producer ID failed: %v", err) }

// isFinal reports whether err carries an error code that is not retriable.
func isFinal(err error) bool {
	code, ok := errors.AsType[sarama.KError](err)
	return ok && !errcode.Retriable(errcode.Code(code))
}

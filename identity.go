package saramapipe

import (
	"errors"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/errcode"
)

// A cluster that gives no producer ID is asked again after pauses that double
// between these bounds.
const (
	leastIdentityPause = 25 * time.Millisecond
	mostIdentityPause  = 30 * time.Second
)

// requireIdentity gets the producer ID that an idempotent producer must have
// before its constructor returns.
func (p *Producer) requireIdentity() error {
	retry := p.settings.sarama.Producer.Transaction.Retry
	for attempt := 0; ; attempt++ {
		err := p.fetchIdentity()
		if err == nil || isRefusal(err) || attempt >= retry.Max {
			return err
		}
		sleep(p.ctx, userBackoff(retry.BackoffFunc, retry.Backoff, retry.Max)(attempt))
	}
}

// keepIdentity is the goroutine that gets a producer ID whenever the engine
// wants one, and does not stop asking until it has one.
func (p *Producer) keepIdentity() {
	pauses := newBackoff(leastIdentityPause, mostIdentityPause)
	var again <-chan time.Time
	var clusterBack signal
	for {
		select {
		case <-p.identityWanted:
			pauses.reset()
		case <-clusterBack:
			pauses.reset()
		case <-again:
		case <-p.ctx.Done():
			return
		}

		again, clusterBack = nil, nil
		err := p.fetchIdentity()
		if err == nil || p.ctx.Err() != nil {
			continue
		}
		debugf("getting a producer ID failed: %v", err)
		// An optional ID is worth the short wait that the engine allows for it,
		// unless the answer is final.
		if isRefusal(err) || p.settings.sarama.Producer.Idempotent {
			p.update(func(now time.Time) { p.engine.ProducerIDFailed(err, now) })
		}
		again, clusterBack = time.After(pauses.next()), p.clusterBack
	}
}

// fetchIdentity uses a connection of its own: some brokers hang up on this
// request or ignore it, which must not disturb metadata.
func (p *Producer) fetchIdentity() error {
	c := control{settings: p.settings, cluster: p.cluster, verify: p.cluster.verifyMember}
	defer c.close()
	clusterID := p.cluster.knownID()
	response, err := c.ask(p.ctx, func() kmsg.Request {
		request := kmsg.NewPtrInitProducerIDRequest()
		request.Version = initProducerIDCeilings.at(p.settings.sarama.Version)
		return request
	}, nil)
	if err != nil {
		return err
	}

	answer := response.(*kmsg.InitProducerIDResponse)
	if answer.ErrorCode != 0 {
		return sarama.KError(answer.ErrorCode)
	}
	id, err := checkedIdentity(answer.ProducerID, answer.ProducerEpoch)
	if err != nil {
		return err
	}
	p.update(func(now time.Time) {
		// If the cluster was replaced meanwhile, the engine has asked again.
		if clusterID == "" || clusterID == p.cluster.knownID() {
			p.engine.SetProducerID(id, now)
		}
	})
	return nil
}

func checkedIdentity(producerID int64, epoch int16) (engine.ProducerID, error) {
	if producerID < 0 || epoch < 0 {
		return engine.ProducerID{}, decodingError("the broker gave producer ID %d with epoch %d", producerID, epoch)
	}
	return engine.ProducerID{ID: producerID, Epoch: epoch}, nil
}

// isRefusal reports whether a broker has said no for a reason that will not pass.
func isRefusal(err error) bool {
	code, ok := errors.AsType[sarama.KError](err)
	return ok && !errcode.Retriable(errcode.Code(code))
}

package saramapipe

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// firstRenewingInit is the first InitProducerId version that names the epoch to replace.
const firstRenewingInit = 3

// newTransactor takes over the transactional ID, which fences its earlier owner.
func newTransactor(p *Producer) (*transactor, error) {
	t := &transactor{
		producer:       p,
		turn:           newTurn(),
		announceWanted: newSignal(),
		coordinators: coordinators{
			turn:     newTurn(),
			finder:   control{settings: p.settings, cluster: p.cluster, verify: p.cluster.verifyMember},
			identity: engine.ProducerID{ID: -1, Epoch: -1},
		},
	}
	protocol, err := t.introduce(p.ctx)
	if err != nil {
		t.coordinators.close()
		if refused, ok := errors.AsType[refusal](err); ok {
			return nil, refused.code
		}
		return nil, err
	}
	t.state = txn.New(protocol)
	return t, nil
}

func (t *transactor) introduce(ctx context.Context) (txn.Protocol, error) {
	version, err := t.initProducerID(ctx)
	conf := t.producer.settings.sarama
	switch {
	case err != nil || version < firstRenewingInit:
		return txn.FixedEpoch, err
	case !conf.Version.IsAtLeast(sarama.V4_0_0_0) || !conf.ApiVersionsRequest:
		return txn.Explicit, nil
	}

	response, err := t.coordinators.run(ctx, t.errand(
		func() kmsg.Request {
			return &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "saramapipe", ClientSoftwareVersion: "unknown"}
		},
		func(kmsg.Response) sarama.KError { return sarama.ErrNoError }, // An error lists no features.
	))
	if err == nil && slices.ContainsFunc(response.(*kmsg.ApiVersionsResponse).FinalizedFeatures,
		func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
			return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
		}) {
		return txn.Implicit, nil
	}
	return txn.Explicit, err
}

// initProducerID gets the first identity or the next one, and returns the version that it took.
func (t *transactor) initProducerID(ctx context.Context) (version int16, err error) {
	conf, old := t.producer.settings.sarama, t.coordinators.identity
	e := t.errand(
		func() kmsg.Request {
			return &kmsg.InitProducerIDRequest{
				Version:                  initProducerIDCeilings.at(conf.Version),
				TransactionalID:          &conf.Producer.Transaction.ID,
				TransactionTimeoutMillis: int32(min(conf.Producer.Transaction.Timeout.Milliseconds(), math.MaxInt32)),
				ProducerID:               old.ID,
				ProducerEpoch:            old.Epoch,
			}
		},
		func(r kmsg.Response) sarama.KError { return sarama.KError(r.(*kmsg.InitProducerIDResponse).ErrorCode) },
	)
	e.unanswered = nil // A coordinator recognises the repeat of a renewal.
	response, err := t.coordinators.run(ctx, e)
	if err != nil {
		return 0, err
	}
	answer := response.(*kmsg.InitProducerIDResponse)
	return answer.Version, t.adopt(answer.ProducerID, answer.ProducerEpoch)
}

func (t *transactor) renewEpochIfNeeded(ctx context.Context) error {
	if !inspect(t, (*txn.State).NeedsEpoch) {
		return nil
	}
	return t.coordinators.turn.during(ctx, func() error {
		_, err := t.initProducerID(ctx)
		return t.afterRefusal(err, func(s *txn.State, code sarama.KError) { s.Fatal(code) })
	})
}

// adopt starts all sequence numbers afresh. No message may be unresolved.
func (t *transactor) adopt(producerID int64, epoch int16) error {
	id, err := checkedIdentity(producerID, epoch)
	if err != nil {
		return err
	}
	t.coordinators.identity = id
	t.producer.update(func(now time.Time) {
		t.producer.engine.SetProducerID(id, now)
		if t.state != nil {
			t.state.Renewed()
		}
	})
	return nil
}

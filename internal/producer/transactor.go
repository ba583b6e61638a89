package producer

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
	"github.com/saramapipe/saramapipe/internal/txn"
	"github.com/saramapipe/saramapipe/internal/txn/coordinator"
)

// IsTransactional reports whether there is a transactional ID.
func (p *Producer) IsTransactional() bool { return p.transactor != nil }

// TxnStatus never waits for the cluster.
func (p *Producer) TxnStatus() sarama.ProducerTxnStatusFlag {
	switch {
	case p.transactor != nil:
		return p.loop.txnStatus()
	case p.settings.Sarama.Producer.Idempotent:
		return sarama.ProducerTxnFlagReady
	}
	return sarama.ProducerTxnFlagUninitialized
}

// BeginTxn opens a transaction.
func (p *Producer) BeginTxn(ctx context.Context) error {
	return p.txnStep(ctx, p.transactor.begin)
}

// AddOffsetsToTxn keeps consumer offsets for the commit.
func (p *Producer) AddOffsetsToTxn(offsets map[string][]*sarama.PartitionOffsetMetadata, group *sarama.ConsumerGroupMetadata) error {
	switch {
	case p.transactor == nil:
		return sarama.ErrNonTransactedProducer
	case group == nil:
		return configError("the consumer group's metadata must not be nil")
	}
	for topic, list := range offsets {
		if slices.Contains(list, nil) {
			return configError("an offset for topic %s is nil", topic)
		}
	}
	return p.loop.addOffsets(offsets, *group)
}

// CommitTxn flushes, and commits if every message has succeeded.
func (p *Producer) CommitTxn(ctx context.Context) error { return p.txnStep(ctx, p.transactor.commit) }

// AbortTxn flushes and aborts.
func (p *Producer) AbortTxn(ctx context.Context) error { return p.txnStep(ctx, p.transactor.abort) }

// txnStep runs one of the transactor's steps at a time, with a context that also
// ends with the producer.
func (p *Producer) txnStep(ctx context.Context, step func(context.Context) error) error {
	switch {
	case p.transactor == nil:
		return sarama.ErrNonTransactedProducer
	case p.ctx.Err() != nil:
		return sarama.ErrShuttingDown
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.ctx, func() { cancel(sarama.ErrShuttingDown) })()
	if err := p.transactor.calls.Lock(ctx); err != nil {
		return err
	}
	defer p.transactor.calls.Unlock()
	return step(ctx)
}

// transactor takes a transaction through its steps. It asks the loop what is due,
// has the coordinator client send it, and gives the loop the outcome.
type transactor struct {
	ctx      context.Context // the producer's
	loop     *loop
	protocol txn.Protocol
	log      logging.Logger

	// calls is held through each BeginTxn, CommitTxn and AbortTxn.
	calls syncx.CtxMutex
	// requests guards coordinator. It is held until the loop has a request's outcome,
	// so that a transaction cannot end before it knows of an AddPartitionsToTxn.
	requests    syncx.CtxMutex
	coordinator *coordinator.Client
}

func newTransactor(ctx context.Context, l *loop, lookups cluster.Config, policy retry.Policy) (*transactor, error) {
	client := coordinator.NewClient(lookups, policy)
	protocol, err := client.Init(ctx)
	if err != nil {
		return nil, err
	}
	l.enableTxn(protocol, client.ProducerID())
	return &transactor{
		ctx: ctx, loop: l, protocol: protocol, log: lookups.Log,
		calls: syncx.NewCtxMutex(), requests: syncx.NewCtxMutex(), coordinator: client,
	}, nil
}

// apply needs t.requests.
func (t *transactor) apply(outcome txn.Outcome) error {
	return t.loop.applyOutcome(outcome, t.coordinator.ProducerID())
}

// addPartitionsLoop is the goroutine that sends AddPartitionsToTxn, for which a
// partition's first batch in each transaction waits.
func (t *transactor) addPartitionsLoop() {
	for {
		select {
		case <-t.loop.coordinatorWanted:
			t.addPartitions()
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *transactor) addPartitions() {
	if t.requests.Lock(t.ctx) != nil {
		return
	}
	defer t.requests.Unlock()
	// An error reaches the user in the results of the records, and from CommitTxn.
	if partitions, err := t.loop.takePartitions(); err == nil && len(partitions) > 0 {
		_ = t.apply(t.coordinator.AddPartitionsToTxn(t.ctx, partitions, t.loop.takePartitions))
	}
}

func (t *transactor) begin(ctx context.Context) error {
	if err := t.renewEpochIfNeeded(ctx, false); err != nil {
		return err
	}
	return t.loop.beginTxn()
}

func (t *transactor) renewEpochIfNeeded(ctx context.Context, justEnded bool) error {
	if !t.loop.needsEpoch() {
		return nil
	}
	if err := t.requests.Lock(ctx); err != nil {
		return err
	}
	defer t.requests.Unlock()
	return t.apply(t.coordinator.RenewEpoch(ctx, justEnded))
}

func (t *transactor) commit(ctx context.Context) error { return t.end(ctx, true) }
func (t *transactor) abort(ctx context.Context) error  { return t.end(ctx, false) }

func (t *transactor) end(ctx context.Context, commit bool) error {
	asked, err := false, t.drain(ctx, commit)
	if err == nil {
		asked, err = t.sendEnd(ctx, commit)
	}
	if err != nil {
		if inDoubt := t.loop.endTxnFailed(err); inDoubt {
			return &outcomeUnknownError{cause: err}
		}
		return err
	}
	// The transaction has ended whatever becomes of this. BeginTxn tries again.
	if err := t.renewEpochIfNeeded(ctx, asked); err != nil {
		t.log.Failure("renewing the epoch after a transaction failed", err)
	}
	return nil
}

// drain closes the transaction to new records, and waits for those it has.
func (t *transactor) drain(ctx context.Context, commit bool) error {
	if err := t.loop.closeTxn(commit); err != nil {
		return err
	}
	// A batch that has expired has its result, but may still be in flight. If an abort
	// overtook it, it could join the next transaction, unless that has a new epoch.
	if flush(ctx, t.loop) != nil || t.protocol != txn.Implicit && syncx.Await(ctx, t.loop.whenDrained()) != nil {
		return context.Cause(ctx)
	}
	return nil
}

// sendEnd sends a commit's consumer offsets, and then EndTxn. It reports whether the
// transaction needed that.
func (t *transactor) sendEnd(ctx context.Context, commit bool) (asked bool, _ error) {
	if err := t.requests.Lock(ctx); err != nil {
		return false, err
	}
	defer t.requests.Unlock()

	for offsets, found := t.loop.nextOffsets(); found; offsets, found = t.loop.nextOffsets() {
		if err := t.commitOffsets(ctx, offsets); err != nil {
			return false, err
		}
	}
	needsEndTxn, err := t.loop.decideTxn()
	began := time.Now()
	if err == nil && needsEndTxn {
		err = t.apply(t.coordinator.EndTxn(ctx, commit))
	}
	if err == nil {
		t.loop.txnEnded(time.Since(began))
	}
	return needsEndTxn, err
}

// commitOffsets needs t.requests.
func (t *transactor) commitOffsets(ctx context.Context, offsets txn.Offsets) error {
	if t.protocol != txn.Implicit {
		if err := t.apply(t.coordinator.AddOffsetsToTxn(ctx, offsets.Group.GroupID)); err != nil {
			return err
		}
	}
	return t.apply(t.coordinator.TxnOffsetCommit(ctx, offsets))
}

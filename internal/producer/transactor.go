package producer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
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
		return askTxn(p.loop, (*txn.State).Status)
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
	return askTxn(p.loop, func(s *txn.State) error { return s.AddOffsets(offsets, *group) })
}

// OffsetAfter returns the offset that marks msg as consumed. A sarama.ConsumerMessage does not
// tell its leader epoch, and with a wrong one a consumer could take the log for truncated.
func OffsetAfter(msg *sarama.ConsumerMessage) (map[string][]*sarama.PartitionOffsetMetadata, error) {
	if msg == nil {
		return nil, configError("the consumed message must not be nil")
	}
	return map[string][]*sarama.PartitionOffsetMetadata{msg.Topic: {{Partition: msg.Partition, Offset: msg.Offset + 1, LeaderEpoch: -1}}}, nil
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
	ctx  context.Context // the producer's
	loop *loop
	log  logging.Logger

	// calls is held through each BeginTxn, CommitTxn and AbortTxn.
	calls       syncx.CtxMutex
	coordinator *coordinator.Client
}

func newTransactor(ctx context.Context, l *loop, lookups cluster.Config) (*transactor, error) {
	client := coordinator.NewClient(lookups, l.settings.txnRetry, l.settings.metadataRetry)
	protocol, outcome := client.Init(ctx)
	if outcome.Err != nil {
		return nil, outcome.Err
	}
	l.enableTxn(protocol)
	t := &transactor{ctx: ctx, loop: l, log: lookups.Log, calls: syncx.NewCtxMutex(), coordinator: client}
	return t, t.apply(outcome)
}

func (t *transactor) apply(outcome txn.Outcome) error {
	return t.loop.applyOutcome(outcome, t.coordinator.ProducerID())
}

// addPartitionsLoop is the goroutine that begins each AddPartitionsToTxn, for which a
// partition's first batch in a transaction waits.
func (t *transactor) addPartitionsLoop() {
	var requests sync.WaitGroup
	defer requests.Wait()
	for {
		partitions, askAgain := t.loop.nextPartitions()
		if len(partitions) > 0 {
			// An error reaches the user in the results of the records, and from CommitTxn.
			requests.Go(func() { _ = t.apply(t.coordinator.AddPartitionsToTxn(t.ctx, partitions, t.loop.morePartitions)) })
		}
		var due <-chan time.Time
		if !askAgain.IsZero() {
			due = time.After(askAgain.Sub(mono.Now()))
		}
		select {
		case <-t.loop.coordinatorWanted:
		case <-due:
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *transactor) begin(ctx context.Context) error {
	if err := t.renewEpochIfNeeded(ctx, false); err != nil {
		return err
	}
	return askTxn(t.loop, (*txn.State).Begin)
}

func (t *transactor) renewEpochIfNeeded(ctx context.Context, justEnded bool) error {
	if !askTxn(t.loop, (*txn.State).NeedsEpoch) {
		return nil
	}
	return t.apply(t.coordinator.RenewEpoch(ctx, justEnded))
}

func (t *transactor) commit(ctx context.Context) error { return t.end(ctx, true) }
func (t *transactor) abort(ctx context.Context) error  { return t.end(ctx, false) }

func (t *transactor) end(ctx context.Context, commit bool) error {
	asked, err := false, askTxn(t.loop, func(s *txn.State) error { return s.Close(commit) })
	if err == nil {
		err = t.drain(ctx)
	}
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

// drain waits for the records of a closed transaction, and sends a commit's offsets.
func (t *transactor) drain(ctx context.Context) (err error) {
	admitted := t.loop.admittedSoFar()
	t.loop.beginFlush()
	defer t.loop.endFlush()
	if askTxn(t.loop, (*txn.State).OffsetsGoBesideRecords) {
		err = t.sendOffsets(ctx)
	}
	if admitted.Await(ctx) != nil || syncx.Await(ctx, t.loop.whenDrained()) != nil {
		return context.Cause(ctx)
	}
	if failure := t.loop.recordsSettled(); err != nil {
		return cmp.Or(failure, err)
	}
	return t.sendOffsets(ctx)
}

// sendOffsets returns at the first request that fails, or when the transaction has.
func (t *transactor) sendOffsets(ctx context.Context) (err error) {
	for err == nil {
		switch offsets, by, found := t.loop.nextOffsets(); {
		case !found:
			return nil
		case by == txn.AddOffsetsToTxn:
			err = t.apply(t.coordinator.AddOffsetsToTxn(ctx, offsets.Group.GroupID))
		default:
			err = t.apply(t.coordinator.TxnOffsetCommit(ctx, offsets))
		}
	}
	return err
}

// sendEnd sends EndTxn, and reports whether the transaction needed that.
func (t *transactor) sendEnd(ctx context.Context, commit bool) (asked bool, _ error) {
	needsEndTxn, err := t.loop.decideTxn()
	if err == nil && needsEndTxn {
		err = t.apply(t.coordinator.EndTxn(ctx, commit))
	}
	if err == nil {
		t.loop.txnEnded()
	}
	return needsEndTxn, err
}

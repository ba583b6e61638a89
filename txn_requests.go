package saramapipe

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/txn"
)

// This file is what a transaction tells its coordinators. Apart from
// keepAnnouncing, its methods run in the coordinators' turn.

// errand addresses a request to the transaction coordinator.
func (t *transactor) errand(request func() kmsg.Request, code func(kmsg.Response) sarama.KError) errand {
	return errand{
		kind:    sarama.CoordinatorTransaction,
		key:     t.id(),
		request: func() (kmsg.Request, error) { return request(), nil },
		code:    code,
		unanswered: func() {
			if t.state != nil {
				t.note((*txn.State).Unanswered)
			}
		},
	}
}

func (t *transactor) id() string { return t.producer.settings.sarama.Producer.Transaction.ID }

func (t *transactor) version(c ceilings) int16 { return c.at(t.producer.settings.sarama.Version) }

// versionFor is version for the requests whose version selects the protocol.
func (t *transactor) versionFor(c ceilings, implicit int16) int16 {
	if t.state.Protocol == txn.Implicit {
		return implicit
	}
	return t.version(c)
}

// afterRefusal applies err to the state if it is a refusal, which it returns as sarama's bare code.
func (t *transactor) afterRefusal(err error, apply func(*txn.State, sarama.KError)) error {
	refused, ok := errors.AsType[refusal](err)
	if !ok {
		return err
	}
	t.note(func(s *txn.State) { apply(s, refused.code) })
	return refused.code
}

// keepAnnouncing is the goroutine that adds partitions to the transaction, and
// then lets their batches go.
func (t *transactor) keepAnnouncing() {
	defer t.coordinators.close()
	ctx := t.producer.ctx
	for {
		select {
		case <-t.announceWanted:
			_ = t.coordinators.turn.during(ctx, func() error { return t.announce(ctx) }) // The messages carry any error.
		case <-ctx.Done():
			return
		}
	}
}

func (t *transactor) announce(ctx context.Context) error {
	var partitions []txn.Partition
	e := t.errand(nil, addPartitionsCode)
	e.exhausted = sarama.ErrAddPartitionsToTxn
	e.request = func() (kmsg.Request, error) {
		// Those that came meanwhile join in, and a failed transaction wants none.
		err := inspect(t, func(s *txn.State) error {
			partitions = append(partitions, s.Announce()...)
			return s.Failure()
		})
		return t.addPartitionsRequest(partitions), err
	}
	if partitions = inspect(t, (*txn.State).Announce); len(partitions) == 0 {
		return nil
	}

	_, err := t.coordinators.run(ctx, e)
	err = t.afterRefusal(err, (*txn.State).Refused)
	t.producer.update(func(now time.Time) {
		if err != nil {
			t.state.MessageFailed(err)
			return
		}
		t.state.Joined()
		for _, p := range partitions {
			t.producer.engine.SetAwaitingTxn(t.producer.engine.Partition(p.Topic, p.Index), false, now)
		}
	})
	return err
}

func (t *transactor) addPartitionsRequest(partitions []txn.Partition) *kmsg.AddPartitionsToTxnRequest {
	id := t.coordinators.identity
	request := &kmsg.AddPartitionsToTxnRequest{
		Version: t.version(addPartitionsCeilings), TransactionalID: t.id(), ProducerID: id.ID, ProducerEpoch: id.Epoch,
	}
	for _, run := range byTopic(slices.Clone(partitions)) {
		topic := kmsg.AddPartitionsToTxnRequestTopic{Topic: run[0].Topic}
		for _, p := range run {
			topic.Partitions = append(topic.Partitions, p.Index)
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

func addPartitionsCode(response kmsg.Response) sarama.KError {
	var codes []sarama.KError
	for _, topic := range response.(*kmsg.AddPartitionsToTxnResponse).Topics {
		for _, partition := range topic.Partitions {
			codes = append(codes, sarama.KError(partition.ErrorCode))
		}
	}
	return txn.Gravest(codes)
}

// commitOffsets sends the consumer offsets, if the transaction is being committed.
func (t *transactor) commitOffsets(ctx context.Context) error {
	for {
		var offsets txn.Offsets
		var found bool
		if t.note(func(s *txn.State) { offsets, found = s.NextOffsets() }); !found {
			return nil
		}
		err := t.addGroup(ctx, offsets.Group.GroupID)
		if err == nil {
			e := t.errand(func() kmsg.Request { return t.offsetCommitRequest(offsets) }, offsetCommitCode)
			e.kind, e.key, e.exhausted = sarama.CoordinatorGroup, offsets.Group.GroupID, sarama.ErrTxnOffsetCommit
			_, err = t.coordinators.run(ctx, e)
		}
		if err != nil {
			return t.afterRefusal(err, (*txn.State).Refused)
		}
		t.note((*txn.State).OffsetsCommitted)
	}
}

func (t *transactor) addGroup(ctx context.Context, group string) error {
	if t.state.Protocol == txn.Implicit {
		return nil
	}
	id := t.coordinators.identity
	_, err := t.coordinators.run(ctx, t.errand(
		func() kmsg.Request {
			return &kmsg.AddOffsetsToTxnRequest{
				Version: t.version(addOffsetsCeilings), TransactionalID: t.id(), ProducerID: id.ID, ProducerEpoch: id.Epoch,
				Group: group,
			}
		},
		func(r kmsg.Response) sarama.KError { return sarama.KError(r.(*kmsg.AddOffsetsToTxnResponse).ErrorCode) },
	))
	if err == nil {
		t.note((*txn.State).Joined)
	}
	return err
}

func (t *transactor) offsetCommitRequest(offsets txn.Offsets) *kmsg.TxnOffsetCommitRequest {
	id, group := t.coordinators.identity, offsets.Group
	request := &kmsg.TxnOffsetCommitRequest{
		Version:         t.versionFor(offsetCommitCeilings, firstImplicitOffsetCommit),
		TransactionalID: t.id(), ProducerID: id.ID, ProducerEpoch: id.Epoch,
		Group: group.GroupID, Generation: group.GenerationID, MemberID: group.MemberID, InstanceID: group.GroupInstanceID,
	}
	for _, run := range byTopic(slices.Collect(maps.Keys(offsets.ByPartition))) {
		topic := kmsg.TxnOffsetCommitRequestTopic{Topic: run[0].Topic}
		for _, p := range run {
			o := offsets.ByPartition[p]
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
				Partition: p.Index, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata,
			})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

func offsetCommitCode(response kmsg.Response) sarama.KError {
	var codes []sarama.KError
	for _, topic := range response.(*kmsg.TxnOffsetCommitResponse).Topics {
		for _, partition := range topic.Partitions {
			codes = append(codes, sarama.KError(partition.ErrorCode))
		}
	}
	return txn.Gravest(codes)
}

func (t *transactor) sendEnd(ctx context.Context, commit bool) error {
	id := t.coordinators.identity
	mayCommit := func() {
		if commit {
			t.note((*txn.State).CommitSent)
		}
	}
	e := t.errand(
		func() kmsg.Request {
			return &kmsg.EndTxnRequest{
				Version:         t.versionFor(endTxnCeilings, firstImplicitEndTxn),
				TransactionalID: t.id(), ProducerID: id.ID, ProducerEpoch: id.Epoch, Commit: commit,
			}
		},
		func(r kmsg.Response) sarama.KError {
			code := sarama.KError(r.(*kmsg.EndTxnResponse).ErrorCode)
			if txn.Passes(code) {
				mayCommit() // The coordinator may have logged the decision before it gave up.
			}
			return code
		},
	)
	e.unanswered = func() {
		mayCommit()
		t.note((*txn.State).Unanswered)
	}

	response, err := t.coordinators.run(ctx, e)
	switch {
	case inspect(t, func(s *txn.State) bool { return s.NothingToAbort(err) }):
		return nil
	case err != nil:
		return t.afterRefusal(err, (*txn.State).EndRefused)
	}
	if ended := response.(*kmsg.EndTxnResponse); ended.Version >= firstImplicitEndTxn {
		if err := t.adopt(ended.ProducerID, ended.ProducerEpoch); err != nil {
			debugf("EndTxn gave no usable epoch: %v", err)
			t.note((*txn.State).NumbersBroken)
		}
	}
	return nil
}

// byTopic sorts partitions and cuts them into one run for each topic.
func byTopic(partitions []txn.Partition) (runs [][]txn.Partition) {
	slices.SortFunc(partitions, func(a, b txn.Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	start := 0
	for i, p := range partitions {
		if i == len(partitions)-1 || partitions[i+1].Topic != p.Topic {
			runs, start = append(runs, partitions[start:i+1]), i+1
		}
	}
	return runs
}

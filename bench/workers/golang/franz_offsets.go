package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// franzOffsets adds an offset to each transaction. franz-go does that only for a consumer of its
// own, in GroupTransactSession.End. These are the same requests in the same order, but without
// the heartbeat that it also waits for, which is to franz-go's gain.
type franzOffsets struct {
	txnID, topic string // The group has the topic's name.
	implicit     bool
	next         int64
}

// versions keeps TxnOffsetCommit to the version that selects the protocol.
func (o *franzOffsets) versions() kgo.Opt {
	versions, highest := kversion.Stable(), int16(4)
	if o.implicit {
		highest = 5
	}
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), highest)
	return kgo.MaxVersions(versions)
}

// commitNext waits out a group coordinator that is still loading.
func (o *franzOffsets) commitNext(client *kgo.Client) (err error) {
	o.next++
	for range 100 {
		if err = o.commit(context.Background(), client); !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return err
}

func (o *franzOffsets) commit(ctx context.Context, client *kgo.Client) error {
	id, epoch, err := client.ProducerID(ctx)
	if err != nil {
		return err
	}
	if !o.implicit {
		add := kmsg.AddOffsetsToTxnRequest{TransactionalID: o.txnID, ProducerID: id, ProducerEpoch: epoch, Group: o.topic}
		added, err := add.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
			return err
		}
	}
	commit := kmsg.TxnOffsetCommitRequest{
		TransactionalID: o.txnID, ProducerID: id, ProducerEpoch: epoch, Group: o.topic, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: o.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: o.next, LeaderEpoch: -1}}},
		},
	}
	committed, err := commit.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
}

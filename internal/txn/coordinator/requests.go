package coordinator

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// firstBumpingInit is the first InitProducerId version that names the epoch to replace.
const firstBumpingInit = 3

// Init takes over the transactional ID, which fences its earlier owner, and finds
// out which protocol the cluster speaks. It precedes every other request.
func (c *Client) Init(ctx context.Context) (txn.Protocol, txn.Outcome) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var asking sync.WaitGroup
	var implicit bool
	var askErr error
	if c.conf.Sarama.Version.IsAtLeast(sarama.V4_0_0_0) && c.conf.Sarama.ApiVersionsRequest {
		asking.Go(func() { implicit, askErr = c.offersImplicit(ctx) }) // in the round trip of InitProducerId
	}

	response, given := c.do(ctx, c.initProducerID())
	if given = c.adoptGiven(response, given); given.Err != nil || response.GetVersion() < firstBumpingInit {
		cancel()
		asking.Wait()
		c.protocol = txn.FixedEpoch
		return c.protocol, given
	}
	asking.Wait()
	if c.protocol = txn.Explicit; implicit {
		c.protocol = txn.Implicit
	}
	given.Err = askErr
	return c.protocol, given
}

// offersImplicit asks the coordinator for the cluster's features.
func (c *Client) offersImplicit(ctx context.Context) (bool, error) {
	response, outcome := c.do(ctx, call{
		request: func() (kmsg.Request, error) { return protocol.APIVersionsRequest(3), nil },
		code:    func(kmsg.Response) sarama.KError { return sarama.ErrNoError }, // An error lists no features.
	})
	return outcome.Err == nil && protocol.OffersImplicitTxn(response.(*kmsg.ApiVersionsResponse)), outcome.Err
}

func (c *Client) initProducerID() call {
	return call{
		kind: txn.InitProducerID,
		request: func() (kmsg.Request, error) {
			return &kmsg.InitProducerIDRequest{
				Version:                  c.version(protocol.InitProducerIDCeilings),
				TransactionalID:          &c.txnID,
				TransactionTimeoutMillis: int32(min(c.conf.Sarama.Producer.Transaction.Timeout.Milliseconds(), math.MaxInt32)),
				ProducerID:               c.id.ID,
				ProducerEpoch:            c.id.Epoch,
			}, nil
		},
		code: func(r kmsg.Response) sarama.KError { return sarama.KError(r.(*kmsg.InitProducerIDResponse).ErrorCode) },
	}
}

// adoptGiven takes the epoch from an InitProducerId response.
func (c *Client) adoptGiven(response kmsg.Response, outcome txn.Outcome) txn.Outcome {
	if outcome.Err == nil {
		given := response.(*kmsg.InitProducerIDResponse)
		outcome.Err = c.setProducerID(given.ProducerID, given.ProducerEpoch)
		outcome.NewEpoch = outcome.Err == nil
	}
	return outcome
}

func (c *Client) setProducerID(producerID int64, epoch int16) error {
	id, err := protocol.ProducerID(producerID, epoch)
	if err == nil {
		c.id, c.mayHaveRaised = id, false
	}
	return err
}

// AddPartitionsToTxn adds partitions to the transaction. Before each attempt, more
// returns those that have come meanwhile, or an error that ends the request.
func (c *Client) AddPartitionsToTxn(ctx context.Context, partitions []txn.Partition, more func() ([]txn.Partition, error)) txn.Outcome {
	_, outcome := c.do(ctx, call{
		kind: txn.AddPartitionsToTxn,
		request: func() (kmsg.Request, error) {
			added, err := more()
			partitions = append(partitions, added...)
			return c.addPartitionsToTxnRequest(partitions), err
		},
		code:      func(r kmsg.Response) sarama.KError { return addPartitionsToTxnCodes(r).worst() },
		complete:  func(r kmsg.Response) bool { return addPartitionsToTxnCodes(r).cover(partitions) },
		exhausted: sarama.ErrAddPartitionsToTxn,
	})
	outcome.Partitions = partitions
	return outcome
}

func (c *Client) addPartitionsToTxnRequest(partitions []txn.Partition) *kmsg.AddPartitionsToTxnRequest {
	request := &kmsg.AddPartitionsToTxnRequest{
		Version:         c.version(protocol.AddPartitionsToTxnCeilings),
		TransactionalID: c.txnID, ProducerID: c.id.ID, ProducerEpoch: c.id.Epoch,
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

func addPartitionsToTxnCodes(response kmsg.Response) (codes partitionCodes) {
	for _, topic := range response.(*kmsg.AddPartitionsToTxnResponse).Topics {
		for _, partition := range topic.Partitions {
			codes.add(topic.Topic, partition.Partition, partition.ErrorCode)
		}
	}
	return codes
}

// AddOffsetsToTxn adds a consumer group to the transaction. [txn.Implicit] does
// without it.
func (c *Client) AddOffsetsToTxn(ctx context.Context, group string) txn.Outcome {
	_, outcome := c.do(ctx, call{
		kind: txn.AddOffsetsToTxn,
		request: func() (kmsg.Request, error) {
			return &kmsg.AddOffsetsToTxnRequest{
				Version:         c.version(protocol.AddOffsetsToTxnCeilings),
				TransactionalID: c.txnID, ProducerID: c.id.ID, ProducerEpoch: c.id.Epoch, Group: group,
			}, nil
		},
		code: func(r kmsg.Response) sarama.KError { return sarama.KError(r.(*kmsg.AddOffsetsToTxnResponse).ErrorCode) },
	})
	return outcome
}

// TxnOffsetCommit sends offsets to their group's coordinator.
func (c *Client) TxnOffsetCommit(ctx context.Context, offsets txn.Offsets) txn.Outcome {
	partitions := slices.Collect(maps.Keys(offsets.ByPartition))
	_, outcome := c.do(ctx, call{
		kind:      txn.TxnOffsetCommit,
		group:     &offsets.Group.GroupID,
		request:   func() (kmsg.Request, error) { return c.txnOffsetCommitRequest(offsets), nil },
		code:      func(r kmsg.Response) sarama.KError { return txnOffsetCommitCodes(r).worst() },
		complete:  func(r kmsg.Response) bool { return txnOffsetCommitCodes(r).cover(partitions) },
		exhausted: sarama.ErrTxnOffsetCommit,
	})
	return outcome
}

func (c *Client) txnOffsetCommitRequest(offsets txn.Offsets) *kmsg.TxnOffsetCommitRequest {
	group := offsets.Group
	request := &kmsg.TxnOffsetCommitRequest{
		Version:         c.versionFor(protocol.TxnOffsetCommitCeilings, protocol.FirstImplicitTxnOffsetCommit),
		TransactionalID: c.txnID, ProducerID: c.id.ID, ProducerEpoch: c.id.Epoch,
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

func txnOffsetCommitCodes(response kmsg.Response) (codes partitionCodes) {
	for _, topic := range response.(*kmsg.TxnOffsetCommitResponse).Topics {
		for _, partition := range topic.Partitions {
			codes.add(topic.Topic, partition.Partition, partition.ErrorCode)
		}
	}
	return codes
}

// EndTxn commits or aborts.
func (c *Client) EndTxn(ctx context.Context, commit bool) txn.Outcome {
	if c.protocol == txn.Implicit && !commit {
		return c.abortImplicit(ctx)
	}
	end, retriable := c.endTxn(commit), false
	end.code = func(r kmsg.Response) sarama.KError {
		retriable = retriable || txn.Retriable(endTxnCode(r))
		return endTxnCode(r)
	}
	response, outcome := c.do(ctx, end)
	// A coordinator may log the decision and then still return a retriable code.
	outcome.MayHaveCommitted = commit && (retriable || outcome.Unanswered)
	return c.adoptReturned(response, outcome)
}

func (c *Client) endTxn(commit bool) call {
	return call{
		kind: txn.EndTxn,
		request: func() (kmsg.Request, error) {
			return &kmsg.EndTxnRequest{
				Version:         c.versionFor(protocol.EndTxnCeilings, protocol.FirstImplicitEndTxn),
				TransactionalID: c.txnID, ProducerID: c.id.ID, ProducerEpoch: c.id.Epoch, Commit: commit,
			}, nil
		},
		code: endTxnCode,
	}
}

func endTxnCode(r kmsg.Response) sarama.KError {
	return sarama.KError(r.(*kmsg.EndTxnResponse).ErrorCode)
}

// adoptReturned takes the epoch from an EndTxn response whose version has one.
func (c *Client) adoptReturned(response kmsg.Response, outcome txn.Outcome) txn.Outcome {
	if outcome.Err != nil {
		return outcome
	}
	if ended := response.(*kmsg.EndTxnResponse); ended.Version >= protocol.FirstImplicitEndTxn {
		err := c.setProducerID(ended.ProducerID, ended.ProducerEpoch)
		if outcome.NewEpoch, outcome.NeedsEpoch = err == nil, err != nil; err != nil {
			c.conf.Log.Debugf("EndTxn gave no usable epoch: %v", err)
		}
	}
	return outcome
}

func (c *Client) version(ceilings protocol.Ceilings) int16 { return ceilings.At(c.conf.Sarama.Version) }

// versionFor is version for the requests whose version selects the protocol.
func (c *Client) versionFor(ceilings protocol.Ceilings, implicit int16) int16 {
	if c.protocol == txn.Implicit {
		return implicit
	}
	return c.version(ceilings)
}

// partitionCodes is what a response says about each partition that it lists.
type partitionCodes struct {
	listed map[txn.Partition]bool
	codes  []sarama.KError
}

func (c *partitionCodes) add(topic string, index int32, code int16) {
	if c.listed == nil {
		c.listed = map[txn.Partition]bool{}
	}
	c.listed[txn.Partition{Topic: topic, Index: index}] = true
	c.codes = append(c.codes, sarama.KError(code))
}

func (c partitionCodes) worst() sarama.KError { return txn.WorstCode(c.codes) }

func (c partitionCodes) cover(partitions []txn.Partition) bool {
	return !slices.ContainsFunc(partitions, func(p txn.Partition) bool { return !c.listed[p] })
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

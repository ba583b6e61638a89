package saramapipe_test

import (
	"bytes"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/mocks"
)

// stage is how far a successor has come. It speaks the first protocol, under which an abort keeps the epoch.
type stage string

const (
	askedOnce    stage = "has asked once"
	started      stage = "has started"
	writing      stage = "is writing"
	hasAborted   stage = "has aborted"
	hasCommitted stage = "has committed"
)

// loss is what becomes of the request after which the successor comes.
type loss string

const (
	nothingLost  loss = "an answered request"
	requestLost  loss = "a lost request"
	responseLost loss = "a lost response"
)

// takeover serves the producer from a model of the coordinator, and lets a successor in after its nth request.
type takeover struct {
	version int16 // transaction.version
	after   int
	loss    loss
	stage   stage // none for no successor

	model    *kafkamodel.Coordinator
	requests []kmsg.Key

	// What the successor has left at the coordinator.
	epoch int16
	state string
}

var modelPartition = kafkamodel.PartitionName{Topic: topic}

func (o *takeover) script(request kmsg.Request) mocks.Reply {
	switch key := kmsg.Key(request.Key()); key {
	case kmsg.ApiVersions:
		return mocks.Reply{Response: txnVersions(o.version), Delay: txnRoundTrip}
	case kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.Produce, kmsg.EndTxn, kmsg.DescribeTransactions:
		if o.model == nil {
			o.model = kafkamodel.NewCoordinator(1, o.version == 2)
			return mocks.Reply{}
		}
		o.requests = append(o.requests, key)
	default:
		return mocks.Reply{}
	}
	if len(o.requests) != o.after {
		return o.serve(request)
	}
	defer o.letSuccessorIn()
	if o.loss == nothingLost {
		return o.serve(request)
	}
	if o.loss == responseLost {
		o.serve(request)
	}
	return mocks.Reply{Err: sarama.ErrUnknown, Drop: true, HangUp: true}
}

func (o *takeover) serve(request kmsg.Request) mocks.Reply {
	defer o.writeMarkers()
	switch r := request.(type) {
	case *kmsg.InitProducerIDRequest:
		epoch, code := o.model.InitProducerID(r.ProducerEpoch)
		return mocks.Reply{Response: &kmsg.InitProducerIDResponse{ErrorCode: int16(code), ProducerID: 1, ProducerEpoch: epoch}}
	case *kmsg.AddPartitionsToTxnRequest:
		return mocks.Reply{Err: sarama.KError(o.model.AddPartition(r.ProducerEpoch, modelPartition))}
	case *kmsg.AddOffsetsToTxnRequest:
		return mocks.Reply{Err: sarama.KError(o.model.AddPartition(r.ProducerEpoch, modelPartition))}
	case *kmsg.TxnOffsetCommitRequest:
		return mocks.Reply{Err: sarama.KError(o.model.AddPartition(r.ProducerEpoch, modelPartition))}
	case *kmsg.EndTxnRequest:
		epoch, code := o.model.EndTxn(r.ProducerEpoch, r.Commit)
		return mocks.Reply{Response: &kmsg.EndTxnResponse{ErrorCode: int16(code), ProducerID: 1, ProducerEpoch: epoch}}
	case *kmsg.ProduceRequest:
		var batch kmsg.RecordBatch
		switch {
		case batch.ReadFrom(r.Topics[0].Partitions[0].Records) != nil:
			return mocks.Reply{Err: sarama.ErrInvalidMessage}
		case bytes.Contains(batch.Records, []byte(forbidden)):
			return mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed} // ahead of any check of the epoch
		}
		return mocks.Reply{Err: sarama.KError(o.model.AddPartition(batch.ProducerEpoch, modelPartition))}
	}
	epoch, state := o.model.Describe()
	return mocks.Reply{Response: &kmsg.DescribeTransactionsResponse{
		TransactionStates: []kmsg.DescribeTransactionsResponseTransactionState{{ProducerID: 1, ProducerEpoch: epoch, State: state}},
	}}
}

func (o *takeover) writeMarkers() {
	if o.model.Ending() {
		o.model.Complete()
	}
}

func (o *takeover) letSuccessorIn() {
	if o.stage == "" {
		return
	}
	epoch, code := o.model.InitProducerID(kafkamodel.NoEpoch)
	o.writeMarkers()
	if code != kafkamodel.None && o.stage != askedOnce {
		epoch, _ = o.model.InitProducerID(kafkamodel.NoEpoch)
	}
	if o.stage != askedOnce && o.stage != started {
		o.model.AddPartition(epoch, modelPartition)
	}
	if o.stage == hasAborted || o.stage == hasCommitted {
		o.model.EndTxnUnder(false, epoch, o.stage == hasCommitted)
		o.writeMarkers()
	}
	o.epoch, o.state = o.model.Describe()
}

// next returns the producer's first request after the successor came.
func (o *takeover) next() kmsg.Key {
	if len(o.requests) > o.after {
		return o.requests[o.after]
	}
	return -1
}

// isKafkasLimit reports whether the successor came within the one round trip in which no client can notice it.
func (o *takeover) isKafkasLimit() bool {
	last := o.requests[o.after-1]
	if o.loss == nothingLost && o.next() == kmsg.InitProducerID {
		return o.stage == writing
	}
	// The successor has only been told to ask again, as it would be had our abort come first.
	abortUnderWay := o.loss == nothingLost && last == kmsg.DescribeTransactions && o.next() == kmsg.EndTxn ||
		o.loss == requestLost && last == kmsg.EndTxn && o.next() == kmsg.DescribeTransactions
	return o.version == 2 && o.stage == askedOnce && abortUnderWay
}

const forbidden = "forbidden"

// run has the producer commit, abort and fail in turn, as a program does that goes on after any error.
func (o *takeover) run(f *fixture) (commits int, status sarama.ProducerTxnStatusFlag) {
	f.transactional(o.version, nil)
	f.broker.Script(o.script)
	p, err := f.pipe.NewProducer(f.addrs(), f.conf)
	require.NoError(f, err)
	defer func() { require.NoError(f, p.Shutdown(f.Context())) }()
	for _, value := range []string{"committed", "abandoned", forbidden, "committed", forbidden, "abandoned", "committed", "committed"} {
		if p.BeginTxn(f.Context()) == nil && endTransaction(f, p, value) {
			commits++
		}
		synctest.Wait()
	}
	return commits, p.TxnStatus()
}

func endTransaction(f *fixture, p *saramapipe.Producer, value string) (committed bool) {
	require.NoError(f, p.Produce(f.Context(), &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)}, nil))
	if value == "committed" {
		_ = p.AddMessageToTxn(consumed, member) // The commit tells.
	}
	if value != "abandoned" && p.CommitTxn(f.Context()) == nil {
		return true
	}
	_ = p.AbortTxn(f.Context()) // The status tells.
	return false
}

func TestAFormerOwnerLeavesItsSuccessorAloneWheneverThatComes(t *testing.T) {
	for version := int16(1); version <= 2; version++ {
		alone := &takeover{version: version}
		inBubble(t, func(f *fixture) { alone.run(f) })
		// The last transaction is left for the producer to find out in.
		for after := 1; after <= len(alone.requests)-3; after++ {
			for _, loss := range []loss{nothingLost, requestLost, responseLost} {
				for _, stage := range []stage{"", askedOnce, started, writing, hasAborted, hasCommitted} {
					o := &takeover{version: version, after: after, loss: loss, stage: stage}
					name := fmt.Sprintf("version %d, after %s, number %d, %s: the successor %q", version, loss, after, alone.requests[after-1].Name(), stage)
					t.Run(name, func(t *testing.T) {
						inBubble(t, o.check)
					})
				}
			}
		}
	}
}

func (o *takeover) check(f *fixture) {
	commits, status := o.run(f)
	epoch, state := o.model.Describe()
	switch {
	case o.stage == "":
		assert.Equal(f, 4, commits)
	case !o.isKafkasLimit():
		assert.Equal(f, o.epoch, epoch)
		assert.Equal(f, o.state, state)
		fallthrough
	case o.stage != askedOnce:
		assert.Equal(f, sarama.ProducerTxnFlagInError|sarama.ProducerTxnFlagFatalError, status)
	}
}

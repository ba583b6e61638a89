package saramapipe_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

const txnRoundTrip = 70 * time.Millisecond

// transactional makes the producer so, on a cluster with the given transaction.version whose
// every answer takes a round trip. script, if set, may change the reply to a request.
func (f *fixture) transactional(version int16, script func(kmsg.Request, *mocks.Reply)) {
	f.idempotent()
	f.conf.Version, f.conf.Producer.Transaction.ID = sarama.V4_0_0_0, "id"
	f.conf.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	f.broker.Script(func(request kmsg.Request) mocks.Reply {
		reply := mocks.Reply{Delay: txnRoundTrip}
		switch request := request.(type) {
		case *kmsg.ApiVersionsRequest:
			reply.Response = txnVersions(version)
		case *kmsg.EndTxnRequest:
			reply.Response = &kmsg.EndTxnResponse{ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch + 1}
		}
		if script != nil {
			script(request, &reply)
		}
		return reply
	})
}

func (f *fixture) startProducer() *saramapipe.Producer {
	p, err := f.pipe.NewProducer(f.addrs(), f.conf)
	require.NoError(f, err)
	f.Cleanup(func() { assert.NoError(f, p.Shutdown(context.Background())) })
	return p
}

// txnVersions is the ApiVersions response of a cluster with the given transaction.version.
func txnVersions(version int16) *kmsg.ApiVersionsResponse {
	versions := versionsWith(nil)
	versions.FinalizedFeaturesEpoch = 1
	versions.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MaxVersionLevel: version}}
	return versions
}

var (
	consumed = &sarama.ConsumerMessage{Topic: "input", Partition: 2, Offset: 41}
	member   = &sarama.ConsumerGroupMetadata{GroupID: "group", GenerationID: 1, MemberID: "member"}
)

// workload is one transaction, whose records come evenly over spread.
type workload struct {
	records int
	spread  time.Duration
	offset  bool
}

// commit returns how long the commit took. The producer acts on each record before the next comes.
func (f *fixture) commit(p *saramapipe.Producer, w workload) (time.Duration, error) {
	require.NoError(f, p.BeginTxn(f.Context()))
	for n := range w.records {
		time.Sleep(w.spread / time.Duration(w.records))
		_ = p.Produce(f.Context(), numbered(n), nil) // A refusal follows a failure, which the commit returns.
		synctest.Wait()
	}
	if w.offset {
		_ = p.AddMessageToTxn(consumed, member)
	}
	began := time.Now()
	err := p.CommitTxn(f.Context())
	return time.Since(began), err
}

func TestACommitWithAnOffsetTakesTheFewestRoundTripsOfItsProtocol(t *testing.T) {
	for version, want := range map[int16]time.Duration{1: 3 * txnRoundTrip, 2: 2 * txnRoundTrip} {
		for _, partitions := range []int{1, 12, 100} {
			inBubble(t, func(f *fixture) {
				f.broker.SetPartitions(topic, partitions)
				f.transactional(version, nil)
				p := f.startProducer()
				for i := range 4 {
					took, err := f.commit(p, workload{records: 100, spread: 10 * time.Millisecond, offset: true})
					require.NoError(f, err)
					if i > 0 { // The first has to find its coordinator and its leaders.
						assert.Equal(f, want, took, "version %d, %d partitions", version, partitions)
					}
				}
			})
		}
	}
}

// A slow broker or a quota makes the producer save requests in the same way.
func TestACommitsLastRecordsDoNotWaitForAResponseUnderLowCost(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.pipe.Prefer = saramapipe.LowCost
		f.transactional(2, nil)
		p := f.startProducer()
		for i := range 4 {
			took, err := f.commit(p, workload{records: 100, spread: 10 * time.Millisecond, offset: true})
			require.NoError(f, err)
			assert.True(f, i == 0 || took == 2*txnRoundTrip, "took %v", took)
		}
	})
}

func TestOffsetsThatCollideWithARecordCostOneRoundTripAndNoBackoff(t *testing.T) {
	for _, code := range []sarama.KError{sarama.ErrConcurrentTransactions, sarama.ErrOffsetsLoadInProgress} {
		inBubble(t, func(f *fixture) {
			var commits atomic.Int32
			f.transactional(2, func(request kmsg.Request, reply *mocks.Reply) {
				if _, ok := request.(*kmsg.TxnOffsetCommitRequest); ok && commits.Add(1) == 2 {
					reply.Err = code
				}
			})
			p := f.startProducer()
			for i := range 2 {
				took, err := f.commit(p, workload{records: 1, offset: true})
				require.NoError(f, err)
				assert.True(f, i == 0 || took == 3*txnRoundTrip, "%v took %v", code, took)
			}
		})
	}
}

// No client can do better than to add a partition with its first record, send the last record at once, and then end.
func TestAnOutboxTakesTheFewestRoundTripsHoweverItsRowsAreSpaced(t *testing.T) {
	const rows = 200
	for version := int16(1); version <= 2; version++ {
		for _, partitions := range []int{1, 12, rows} {
			for _, millis := range []int{0, 2, 10, 30, 60, 100, 200, 1000} {
				inBubble(t, func(f *fixture) {
					f.broker.SetPartitions(topic, partitions)
					f.transactional(version, nil)
					p, w := f.startProducer(), workload{records: rows, spread: time.Duration(millis) * time.Millisecond}
					want := 2 * txnRoundTrip
					if afterLastPartition := w.spread * time.Duration(rows-partitions) / rows; version == 1 {
						want += max(txnRoundTrip+txnRoundTrip/16-afterLastPartition, 0)
					}
					for i := range 4 {
						before := p.Stats().Topics
						took, err := f.commit(p, w)
						require.NoError(f, err)
						// The first has to find its leaders, and one finds out that it must keep to five batches.
						if i > 0 && before[0].ReadBack == p.Stats().Topics[0].ReadBack {
							assert.LessOrEqual(f, took, want, "version %d, %d partitions, rows over %v", version, partitions, w.spread)
						}
					}
				})
			}
		}
	}
}

func TestPartitionsAreAddedNoFasterThanTheCoordinatorServesThem(t *testing.T) {
	for service, want := range map[time.Duration]int{0: 16, 35 * time.Millisecond: 3} {
		inBubble(t, func(f *fixture) {
			adds := 0
			f.broker.SetPartitions(topic, 100)
			f.transactional(1, func(request kmsg.Request, reply *mocks.Reply) {
				switch request.(type) {
				case *kmsg.AddPartitionsToTxnRequest:
					adds++
					reply.Delay += service
				case *kmsg.InitProducerIDRequest:
					reply.Delay += service
				}
			})
			_, err := f.commit(f.startProducer(), workload{records: 100, spread: 65 * time.Millisecond})
			require.NoError(f, err)
			assert.Equal(f, want, adds, "with a service time of %v", service)
		})
	}
}

func TestOffsetsWaitForTheRecordsWhereACollisionCostsMoreThanARoundTrip(t *testing.T) {
	const roundTrip = 5 * time.Millisecond
	for version := int16(1); version <= 2; version++ {
		inBubble(t, func(f *fixture) {
			f.transactional(version, func(_ kmsg.Request, reply *mocks.Reply) { reply.Delay = roundTrip })
			p := f.startProducer()
			for i := range 2 {
				took, err := f.commit(p, workload{records: 1, offset: true})
				require.NoError(f, err)
				assert.True(f, i == 0 || took == 3*roundTrip, "version %d took %v", version, took)
			}
		})
	}
}

func TestAMemberThatIsDroppedWhileItsRecordsAreSlowCommitsNothing(t *testing.T) {
	for version := int16(1); version <= 2; version++ {
		inBubble(t, func(f *fixture) {
			dropped := time.Now().Add(5 * time.Second)
			f.transactional(version, func(request kmsg.Request, reply *mocks.Reply) {
				switch request.(type) {
				case *kmsg.ProduceRequest:
					reply.Delay = 10 * time.Second
				case *kmsg.TxnOffsetCommitRequest:
					if time.Now().After(dropped) {
						reply.Err = sarama.ErrUnknownMemberId
					}
				}
			})
			_, err := f.commit(f.startProducer(), workload{records: 1, offset: true})
			assert.Equal(f, sarama.ErrUnknownMemberId, err)
		})
	}
}

// unreliable is a cluster that delays, refuses and loses requests at random, and notes when it has acknowledged what.
type unreliable struct {
	*rand.Rand
	mu      sync.Mutex
	records map[string]time.Time // by partition and sequence
	counts  map[string]int32
	offset  time.Time
	commits []int32 // the records that were acknowledged at each, or -1 if the offset was not
}

func (u *unreliable) script(request kmsg.Request, reply *mocks.Reply) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch request := request.(type) {
	case *kmsg.ProduceRequest:
		if !u.answers(reply, sarama.ErrNotEnoughReplicas, sarama.ErrTopicAuthorizationFailed) {
			return
		}
		for _, partition := range request.Topics[0].Partitions {
			var batch kmsg.RecordBatch
			if batch.ReadFrom(partition.Records) == nil {
				key := fmt.Sprint(partition.Partition, batch.FirstSequence)
				u.records[key], u.counts[key] = time.Now().Add(reply.Delay), batch.NumRecords
			}
		}
	case *kmsg.AddPartitionsToTxnRequest, *kmsg.AddOffsetsToTxnRequest:
		u.answers(reply, sarama.ErrConcurrentTransactions, sarama.ErrOperationNotAttempted)
	case *kmsg.TxnOffsetCommitRequest:
		if u.answers(reply, sarama.ErrOffsetsLoadInProgress, sarama.ErrIllegalGeneration) {
			u.offset = time.Now().Add(reply.Delay)
		}
	case *kmsg.EndTxnRequest:
		if request.Commit {
			u.commits = append(u.commits, u.acknowledged())
		}
	}
}

// answers reports whether the request is to succeed.
func (u *unreliable) answers(reply *mocks.Reply, passing, final sarama.KError) bool {
	switch u.IntN(20) {
	case 0:
		reply.Err = final
	case 1, 2, 3:
		reply.Err = passing
	case 4:
		reply.Drop, reply.HangUp = true, true
	case 5, 6, 7:
		reply.Delay *= time.Duration(2 + u.IntN(5))
	}
	return reply.Err == sarama.ErrNoError && !reply.Drop
}

func (u *unreliable) acknowledged() (records int32) {
	if u.offset.IsZero() || u.offset.After(time.Now()) {
		return -1
	}
	for key, at := range u.records {
		if !at.After(time.Now()) {
			records += u.counts[key]
		}
	}
	return records
}

func TestNothingIsCommittedUnlessEveryRecordAndOffsetWasAcknowledged(t *testing.T) {
	const seeds, records = 300, 30
	committed := 0
	for seed := range uint64(seeds) {
		inBubble(t, func(f *fixture) {
			u := &unreliable{Rand: rand.New(rand.NewPCG(seed, 0)), records: map[string]time.Time{}, counts: map[string]int32{}}
			f.broker.SetPartitions(topic, 3)
			f.transactional(int16(1+seed%2), u.script)
			f.conf.Producer.Transaction.Retry.Max = 1
			p := f.startProducer()
			_, err := f.commit(p, workload{records: records, spread: time.Duration(seed%5) * txnRoundTrip, offset: true})
			for err != nil && p.TxnStatus()&sarama.ProducerTxnFlagInError == 0 {
				err = p.CommitTxn(f.Context())
			}
			u.mu.Lock()
			defer u.mu.Unlock()
			if err != nil {
				require.Empty(f, u.commits, "seed %d", seed)
				return
			}
			committed++
			require.Equal(f, []int32{records}, u.commits, "seed %d", seed)
		})
	}
	assert.InDelta(t, seeds/2, committed, seeds/3, "both outcomes are common")
}

func TestAddMessageToTxnCommitsTheNextOffsetWithoutALeaderEpoch(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var sent *kmsg.TxnOffsetCommitRequest
		f.transactional(1, func(request kmsg.Request, _ *mocks.Reply) {
			if commit, ok := request.(*kmsg.TxnOffsetCommitRequest); ok {
				sent = commit
			}
		})
		p := f.startProducer()
		assert.Equal(f, sarama.ErrTransactionNotReady, p.AddMessageToTxn(consumed, member))
		assert.ErrorContains(f, p.AddMessageToTxn(nil, member), "message must not be nil")
		assert.ErrorContains(f, p.AddMessageToTxn(consumed, nil), "metadata must not be nil")
		_, err := f.commit(p, workload{offset: true})
		require.NoError(f, err)
		assert.Equal(f, "member", sent.MemberID)
		assert.Equal(f, []kmsg.TxnOffsetCommitRequestTopic{
			{Topic: "input", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: 2, Offset: 42, LeaderEpoch: -1}}},
		}, sent.Topics)
	})
}

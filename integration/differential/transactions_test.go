package differential_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/mocks"
)

func (s *side) transactional() {
	s.idempotent()
	s.conf.Producer.Transaction.ID = "id-" + s.topic
}

func (s *side) transactionalOnCluster() {
	harness.Needs(s.reporter.(testing.TB), harness.Transactions)
	s.onCluster(1)
	s.transactional()
}

// step notes a call's error, and the status that it leaves.
func (s *side) step(fact string, p interface {
	TxnStatus() sarama.ProducerTxnStatusFlag
}, err error) {
	s.note(fact, describe(err), p.TxnStatus())
}

func (s *side) sendStep(fact string, p sarama.SyncProducer, value string) {
	_, _, err := p.SendMessage(s.message(value))
	s.step(fact, p, err)
}

// noteCommitted notes what a read-committed consumer sees once it is shown the last value.
func (s *side) noteCommitted(last string) {
	var values []string
	happens(true, func() bool {
		values = nil
		for _, r := range s.readBack(kgo.FetchIsolationLevel(kgo.ReadCommitted())) {
			values = append(values, string(r.Value))
		}
		return slices.Contains(values, last)
	})
	s.note("committed", values)
}

func commitAbortAndRecover(version sarama.KafkaVersion) func(*side) {
	return func(s *side) {
		s.transactionalOnCluster()
		s.conf.Version, s.conf.Producer.MaxMessageBytes = version, 200
		p := s.sync()
		s.note("new", p.IsTransactional(), p.TxnStatus())
		for _, txn := range []struct {
			value string
			end   func() error
		}{{"a", p.CommitTxn}, {"aborted", p.AbortTxn}} {
			s.step("begin "+txn.value, p, p.BeginTxn())
			s.sendStep("send "+txn.value, p, txn.value)
			s.step("end "+txn.value, p, txn.end())
		}

		s.step("begin failing", p, p.BeginTxn())
		s.sendStep("send before the failure", p, "spoiled")
		s.sendStep("send too large", p, strings.Repeat("x", 200))
		s.step("commit failing", p, p.CommitTxn())
		s.step("begin before the abort", p, p.BeginTxn())
		s.step("abort failing", p, p.AbortTxn())

		s.step("begin empty", p, p.BeginTxn())
		s.step("commit empty", p, p.CommitTxn())
		s.step("begin b", p, p.BeginTxn())
		s.sendStep("send b", p, "b")
		s.step("commit b", p, p.CommitTxn())
		s.noteCommitted("b")
	}
}

// leaveOut has the first response to one API list no partition.
func leaveOut(key kmsg.Key) func(*side) {
	return func(s *side) {
		s.transactional()
		s.conf.Producer.Transaction.Retry.Backoff = time.Millisecond
		var attempts atomic.Int64
		s.on(key, func(n int) mocks.Reply {
			attempts.Add(1)
			return inTurn(mocks.Reply{Response: key.Response()})(n)
		})
		p := s.sync()
		s.step("begin", p, p.BeginTxn())
		s.step("offsets", p, p.AddMessageToTxn(&sarama.ConsumerMessage{Topic: "in"}, "g", nil))
		s.sendStep("send", p, "a")
		s.step("commit", p, p.CommitTxn())
		s.note("attempts", attempts.Load())
	}
}

var transactionPrograms = []program{
	{name: "transactions on a cluster", shows: "committed:[[a b]]", run: commitAbortAndRecover(sarama.DefaultVersion)},
	{name: "transactions without epoch bumps", shows: "committed:[[a b]]", run: commitAbortAndRecover(sarama.V2_4_0_0)},
	{name: "transactions at the newest version", shows: "committed:[[a b]]", run: commitAbortAndRecover(sarama.MaxVersion)},
	{name: "a fenced producer", shows: "committed:[[new]]", run: func(s *side) {
		s.transactionalOnCluster()
		old := s.sync()
		s.step("begin", old, old.BeginTxn())
		s.sendStep("send", old, "old")
		successor := s.sync()
		s.step("commit", old, old.CommitTxn())
		s.step("abort", old, old.AbortTxn())
		s.step("begin again", old, old.BeginTxn())
		s.note("successor", successor.BeginTxn(), successor.SendMessages(s.messages("new")), successor.CommitTxn())
		s.noteCommitted("new")
	}},
	{name: "an AsyncProducer's commit covers what Input has taken", shows: "committed:[[a b c]]", run: func(s *side) {
		s.transactionalOnCluster()
		s.conf.Producer.Return.Successes = false
		p := s.async()
		s.step("begin", p, p.BeginTxn())
		for _, msg := range s.messages("a", "b", "c") {
			p.Input() <- msg
		}
		s.step("commit", p, p.CommitTxn())
		s.note("close", p.Close())
		s.noteCommitted("c")
	}},
	{name: "offsets in a transaction", shows: "g 7 member 0 10", run: func(s *side) {
		s.transactional()
		p, note := s.sync(), "note"
		group := &sarama.ConsumerGroupMetadata{GroupID: "g", GenerationID: 7, MemberID: "member"}
		s.step("begin", p, p.BeginTxn())
		s.step("add", p, p.AddOffsetsToTxn(map[string][]*sarama.PartitionOffsetMetadata{"in": {{Offset: 3}}}, "g"))
		s.step("replace", p, p.AddMessageToTxnWithGroupMetadata(&sarama.ConsumerMessage{Topic: "in", Offset: 9}, group, &note))
		s.note("sent before the commit", len(seen[*kmsg.TxnOffsetCommitRequest](s)))
		s.step("commit", p, p.CommitTxn())
		for i, r := range seen[*kmsg.TxnOffsetCommitRequest](s) {
			o := r.Topics[0].Partitions[0]
			s.note(fmt.Sprint("request ", i), r.Version, r.Group, r.Generation, r.MemberID, o.Partition, o.Offset, o.LeaderEpoch, *o.Metadata)
		}
		s.note("ends", len(seen[*kmsg.EndTxnRequest](s)))
	}},
	{name: "calls outside a transaction", shows: "transaction is not ready", run: func(s *side) {
		s.transactional()
		p := s.sync()
		s.step("commit", p, p.CommitTxn())
		s.step("abort", p, p.AbortTxn())
		s.step("offsets", p, p.AddMessageToTxn(&sarama.ConsumerMessage{}, "g", nil))
		s.sendStep("send", p, "a")
		s.step("begin", p, p.BeginTxn())
		s.step("begin twice", p, p.BeginTxn())
		s.step("commit empty", p, p.CommitTxn())
		s.note("ends", len(seen[*kmsg.EndTxnRequest](s)))
	}},
	{
		name: "a commit finds a short batch waiting",
		run: func(s *side) {
			s.transactional()
			s.conf.Producer.Flush.Messages, s.conf.Producer.Return.Successes = 2, false
			p := s.async()
			s.step("begin", p, p.BeginTxn())
			p.Input() <- s.message("a")
			committed := ends(s.pipe.Enable, func() { _ = p.CommitTxn() })
			s.note("committed", committed)
			if committed {
				_ = p.Close()
			}
		},
		differs: []difference{{"Commit and abort", "committed", "false", "true"}},
	},
	{
		name: "a transaction fails with a message waiting",
		run: func(s *side) {
			s.transactional()
			s.conf.Producer.Flush.Frequency, s.conf.Producer.MaxMessageBytes = time.Hour, 200
			p := s.async()
			s.step("begin", p, p.BeginTxn())
			p.Input() <- s.message("a")
			p.Input() <- s.message(strings.Repeat("x", 200))
			s.note("failed record", (<-p.Errors()).Err)
			s.note("the other fails at once", ends(s.pipe.Enable, func() { <-p.Errors() }))
			_ = p.Close()
			s.noteLog()
		},
		differs: []difference{{"Failed transaction", "the other fails at once", "false", "true"}},
	},
	{
		name: "a batch fails where the epoch cannot be renewed",
		run: func(s *side) {
			s.transactional()
			s.conf.Version = sarama.V2_4_0_0
			s.on(kmsg.Produce, inTurn(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
			p := s.sync()
			s.step("begin", p, p.BeginTxn())
			s.sendStep("send", p, "a")
			s.step("abort", p, p.AbortTxn())
			s.step("begin again", p, p.BeginTxn())
			s.sendStep("send again", p, "b")
			s.step("commit", p, p.CommitTxn())
		},
		shows: "Ready",
	},
	{
		name: "a second message follows a failure",
		run: func(s *side) {
			s.transactional()
			s.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
			p := s.sync()
			s.step("begin", p, p.BeginTxn())
			s.sendStep("first", p, "a")
			s.sendStep("second", p, "b")
			s.step("commit", p, p.CommitTxn())
		},
		differs: []difference{{"Error of a commit", "commit", "not ready", "TOPIC_AUTHORIZATION_FAILED"}},
	},
	{
		name: "a message comes during the commit",
		run: func(s *side) {
			s.transactional()
			s.conf.Producer.Return.Successes = false
			release, p := s.hold(), s.async()
			s.step("begin", p, p.BeginTxn())
			p.Input() <- s.message("a")
			s.awaitProduce()
			committed := make(chan error)
			go func() { committed <- p.CommitTxn() }()
			happens(true, func() bool { return p.TxnStatus() != sarama.ProducerTxnFlagInTransaction })
			s.note("status", p.TxnStatus())
			s.note("latecomer", s.sendAll(p, s.message("b")))
			release()
			s.step("commit", p, <-committed)
			s.note("close", p.Close())
		},
		shows: "Committing",
	},
	{
		name: "the epoch cannot be renewed after an abort",
		run: func(s *side) {
			s.transactional()
			s.conf.Producer.Transaction.Retry.Max = 0
			s.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrTopicAuthorizationFailed}))
			p := s.sync()
			s.step("begin", p, p.BeginTxn())
			s.sendStep("send", p, "a")
			s.on(kmsg.InitProducerID, inTurn(mocks.Reply{Err: sarama.ErrConcurrentTransactions}))
			s.step("abort", p, p.AbortTxn())
			s.step("begin again", p, p.BeginTxn())
		},
		differs: []difference{
			{"Failed epoch renewal", "abort", "CONCURRENT_TRANSACTIONS", "[ok"},
			{"Failed epoch renewal", "begin again", "Initializing", "[ok"},
		},
	},
	{name: "an AddPartitionsToTxn response leaves the partition out", shows: "attempts:[2]", run: leaveOut(kmsg.AddPartitionsToTxn)},
	{
		name:    "a TxnOffsetCommit response leaves the partition out",
		run:     leaveOut(kmsg.TxnOffsetCommit),
		differs: []difference{{"Incomplete response", "attempts", "[1]", "[2]"}},
	},
	{
		name: "a transaction's batch is out of order",
		run: func(s *side) {
			s.transactional()
			s.on(kmsg.Produce, always(mocks.Reply{Err: sarama.ErrOutOfOrderSequenceNumber}))
			p := s.sync()
			s.step("begin", p, p.BeginTxn())
			s.sendStep("send", p, "a")
			s.note("attempts", len(s.produces()))
		},
		differs: []difference{{"Out of order in a transaction", "attempts", "[1]", "[2]"}},
	},
	{
		name: "a coordinator's response is lost",
		run: func(s *side) {
			s.transactional()
			s.conf.Producer.Transaction.Retry.Backoff = time.Millisecond
			s.on(kmsg.EndTxn, inTurn(mocks.Reply{Drop: true, HangUp: true}))
			p := s.sync()
			s.step("begin", p, p.BeginTxn())
			s.sendStep("send", p, "a")
			s.step("commit", p, p.CommitTxn())
			s.note("epochs", len(seen[*kmsg.InitProducerIDRequest](s)))
		},
		differs: []difference{{"Lost coordinator response", "epochs", "1", "2"}},
	},
	{
		name: "the cluster has the second transaction protocol",
		run: func(s *side) {
			s.transactional()
			s.conf.Version = sarama.V4_0_0_0
			versions := kmsg.NewPtrApiVersionsResponse()
			for key := range kmsg.DescribeTransactions.Int16() + 1 {
				versions.ApiKeys = append(versions.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: kmsg.RequestForKey(key).MaxVersion()})
			}
			versions.FinalizedFeaturesEpoch = 1
			versions.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MaxVersionLevel: 2}}
			s.on(kmsg.ApiVersions, func(int) mocks.Reply { return mocks.Reply{Response: new(*versions)} })
			p := s.sync()
			s.step("begin", p, p.BeginTxn())
			s.sendStep("send", p, "a")
			s.step("commit", p, p.CommitTxn())
			s.note("partitions announced", len(seen[*kmsg.AddPartitionsToTxnRequest](s)))
		},
		differs: []difference{{"Transaction protocol", "partitions announced", "1", "0"}},
	},
}

// refusalPrograms have one kind of request of a transaction refused, every time
// until the commit has returned.
func refusalPrograms() (programs []program) {
	everywhere := []sarama.KError{
		sarama.ErrProducerFenced, sarama.ErrInvalidProducerEpoch, sarama.ErrInvalidProducerIDMapping, sarama.ErrUnknownProducerID,
		sarama.ErrTransactionalIDAuthorizationFailed, sarama.ErrTransactionAbortable, sarama.ErrInvalidTxnState, sarama.ErrUnknown,
		sarama.ErrConcurrentTransactions, sarama.ErrNotCoordinatorForConsumer,
	}
	for key, own := range map[kmsg.Key][]sarama.KError{
		kmsg.Produce:            {sarama.ErrTopicAuthorizationFailed, sarama.ErrClusterAuthorizationFailed, sarama.ErrOutOfOrderSequenceNumber, sarama.ErrNotEnoughReplicas},
		kmsg.AddPartitionsToTxn: {sarama.ErrTopicAuthorizationFailed, sarama.ErrOperationNotAttempted},
		kmsg.AddOffsetsToTxn:    {sarama.ErrGroupAuthorizationFailed},
		kmsg.TxnOffsetCommit:    {sarama.ErrGroupAuthorizationFailed, sarama.ErrIllegalGeneration, sarama.ErrUnknownMemberId, sarama.ErrFencedInstancedId},
		kmsg.EndTxn:             nil,
	} {
		for _, code := range slices.Concat(everywhere, own) {
			name := codeNames([]sarama.KError{code})[0]
			p := program{name: key.Name() + " refused with " + name, shows: name, run: func(s *side) {
				s.transactional()
				s.conf.Producer.Transaction.Retry.Max, s.conf.Producer.Transaction.Retry.Backoff = 1, time.Millisecond
				s.on(key, always(mocks.Reply{Err: code}))
				p := s.sync()
				s.step("begin", p, p.BeginTxn())
				s.step("offsets", p, p.AddMessageToTxn(&sarama.ConsumerMessage{Topic: "in"}, "g", nil))
				s.sendStep("send", p, "a")
				s.step("commit", p, p.CommitTxn())
				s.on(key, always(mocks.Reply{}))
				s.step("abort", p, p.AbortTxn())
			}}
			if key == kmsg.TxnOffsetCommit && code == sarama.ErrUnknownProducerID {
				p.differs = []difference{{"Unknown producer ID", "commit", "Fatal", "Abortable"}, {"Unknown producer ID", "abort", "Fatal", "ok"}}
			}
			if key == kmsg.Produce && code == sarama.ErrInvalidProducerEpoch { // Kafka would refuse sarama's abort too.
				p.differs = []difference{
					{"Refused epoch", "send", "Abortable", "Fatal"}, {"Refused epoch", "commit", "Abortable", "Fatal"}, {"Refused epoch", "abort", "ok", "Fatal"},
				}
			}
			programs = append(programs, p)
		}
	}
	return programs
}

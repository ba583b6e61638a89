package differential_test

import (
	"testing"

	"github.com/IBM/sarama"
	saramamocks "github.com/IBM/sarama/mocks"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

// userTest is a test as sarama's users write them on its MockBroker.
type userTest struct {
	*testing.T
	pipe     saramapipe.Config
	conf     *sarama.Config
	broker   *sarama.MockBroker
	handlers map[string]sarama.MockResponse
}

const userTopic = "my_topic"

// withEnableOffAndOn also shows, by the first run, that the test is one that sarama passes.
func withEnableOffAndOn(t *testing.T, name string, test func(*userTest)) {
	t.Helper()
	for mode, enable := range map[string]bool{"sarama": false, "saramapipe": true} {
		t.Run(name+"/"+mode, func(t *testing.T) {
			t.Parallel()
			u := &userTest{T: t, pipe: saramapipe.Config{Enable: enable}, conf: sarama.NewConfig(), broker: sarama.NewMockBroker(t, 1)}
			defer u.broker.Close()
			u.conf.Producer.Return.Successes, u.conf.ApiVersionsRequest = true, false
			u.handlers = map[string]sarama.MockResponse{
				"MetadataRequest": u.metadata(u.broker),
				"ProduceRequest":  sarama.NewMockProduceResponse(t),
			}
			test(u)
		})
	}
}

func (u *userTest) metadata(leader *sarama.MockBroker) sarama.MockResponse {
	return sarama.NewMockMetadataResponse(u).SetBroker(leader.Addr(), leader.BrokerID()).SetLeader(userTopic, 0, leader.BrokerID())
}

func (u *userTest) refusal(code sarama.KError) sarama.MockResponse {
	return sarama.NewMockProduceResponse(u).SetError(userTopic, 0, code)
}

func (u *userTest) offerVersions(keys ...sarama.ApiVersionsResponseKey) {
	u.conf.ApiVersionsRequest = true
	u.handlers["ApiVersionsRequest"] = sarama.NewMockApiVersionsResponse(u).SetApiKeys(keys)
}

func (u *userTest) idempotent() {
	u.conf.Producer.Idempotent, u.conf.Producer.RequiredAcks, u.conf.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	u.handlers["InitProducerIDRequest"] = sarama.NewMockInitProducerIDResponse(u).SetProducerID(1000)
}

func (u *userTest) start() []string {
	if u.handlers != nil {
		u.broker.SetHandlerByMap(u.handlers)
	}
	return []string{u.broker.Addr()}
}

func userMessage() *sarama.ProducerMessage {
	return &sarama.ProducerMessage{Topic: userTopic, Value: sarama.StringEncoder("hello")}
}

// sendSync sends messages one by one, and expects these results.
func (u *userTest) sendSync(want ...error) {
	p, err := u.pipe.NewSyncProducer(u.start(), u.conf)
	require.NoError(u, err)
	for _, want := range want {
		_, _, err := p.SendMessage(userMessage())
		require.Equal(u, want, err)
	}
	require.NoError(u, p.Close())
}

func (u *userTest) sendAsync(count int) {
	p, err := u.pipe.NewAsyncProducer(u.start(), u.conf)
	require.NoError(u, err)
	for range count {
		p.Input() <- userMessage()
	}
	for range count {
		select {
		case <-p.Successes():
		case failure := <-p.Errors():
			require.NoError(u, failure)
		}
	}
	require.NoError(u, p.Close())
}

func (u *userTest) requireProduces(want int) {
	got := 0
	for _, exchange := range u.broker.History() {
		if _, ok := exchange.Request.(*sarama.ProduceRequest); ok {
			got++
		}
	}
	require.Equal(u, want, got)
}

func (u *userTest) returnsInSequence() {
	metadata, produced := new(sarama.MetadataResponse), new(sarama.ProduceResponse)
	metadata.AddBroker(u.broker.Addr(), u.broker.BrokerID())
	metadata.AddTopicPartition(userTopic, 0, u.broker.BrokerID(), nil, nil, nil, sarama.ErrNoError)
	produced.AddTopicPartition(userTopic, 0, sarama.ErrNoError)
	u.broker.Returns(metadata)
	u.broker.Returns(produced)
	u.handlers, u.conf = nil, saramamocks.NewTestConfig()
	u.conf.Producer.Return.Successes, u.conf.ApiVersionsRequest = true, false
}

func TestUsersTestsOnMockBrokerPass(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*userTest){
		"sync":  func(u *userTest) { u.sendSync(nil, nil, nil); u.requireProduces(3) },
		"async": func(u *userTest) { u.sendAsync(100) },
		"one batch": func(u *userTest) {
			u.conf.Producer.Flush.Messages = 10
			u.sendAsync(10)
			u.requireProduces(1)
		},
		"refused": func(u *userTest) {
			u.handlers["ProduceRequest"] = u.refusal(sarama.ErrMessageSizeTooLarge)
			u.sendSync(sarama.ErrMessageSizeTooLarge)
		},
		"out of retries": func(u *userTest) {
			u.handlers["ProduceRequest"] = u.refusal(sarama.ErrNotLeaderForPartition)
			u.sendSync(sarama.ErrNotLeaderForPartition)
			u.requireProduces(4)
		},
		"a sequence of responses": func(u *userTest) {
			u.handlers["ProduceRequest"] = sarama.NewMockSequence(u.refusal(sarama.ErrNotEnoughReplicas), u.refusal(sarama.ErrNoError))
			u.sendSync(nil)
			u.requireProduces(2)
		},
		"a seed and a leader": func(u *userTest) {
			leader := sarama.NewMockBroker(u, 2)
			defer leader.Close()
			leader.SetHandlerByMap(map[string]sarama.MockResponse{"ProduceRequest": sarama.NewMockProduceResponse(u)})
			u.handlers = map[string]sarama.MockResponse{"MetadataRequest": u.metadata(leader)}
			u.sendSync(nil, nil)
		},
		"with ApiVersions": func(u *userTest) {
			u.conf.Version = sarama.MaxVersion
			u.offerVersions(sarama.ApiVersionsResponseKey{ApiKey: 0, MaxVersion: 11}, sarama.ApiVersionsResponseKey{ApiKey: 3, MaxVersion: 10})
			u.sendSync(nil, nil)
		},
		"the newest Version without ApiVersions": func(u *userTest) {
			u.conf.Version = sarama.MaxVersion
			u.sendSync(nil, nil)
		},
		"idempotent sync":  func(u *userTest) { u.idempotent(); u.sendSync(nil, nil, nil) },
		"idempotent async": func(u *userTest) { u.idempotent(); u.conf.Producer.Flush.MaxMessages = 3; u.sendAsync(100) },
		"transactional": func(u *userTest) {
			u.idempotent()
			u.conf.Version, u.conf.Producer.Transaction.ID = sarama.V0_11_0_0, "id"
			u.handlers["FindCoordinatorRequest"] = sarama.NewMockFindCoordinatorResponse(u).SetCoordinator(sarama.CoordinatorTransaction, "id", u.broker)
			u.handlers["AddPartitionsToTxnRequest"] = sarama.NewMockWrapper(&sarama.AddPartitionsToTxnResponse{
				Errors: map[string][]*sarama.PartitionError{userTopic: {{Partition: 0}}},
			})
			u.handlers["EndTxnRequest"] = sarama.NewMockWrapper(&sarama.EndTxnResponse{})
			p, err := u.pipe.NewSyncProducer(u.start(), u.conf)
			require.NoError(u, err)
			for _, end := range []func() error{p.CommitTxn, p.AbortTxn} {
				require.NoError(u, p.BeginTxn())
				require.NoError(u, p.SendMessages([]*sarama.ProducerMessage{userMessage(), userMessage()}))
				require.NoError(u, end())
			}
			require.NoError(u, p.Close())
		},
		"Returns, sync":  func(u *userTest) { u.returnsInSequence(); u.sendSync(nil) },
		"Returns, async": func(u *userTest) { u.returnsInSequence(); u.sendAsync(1) },
	} {
		withEnableOffAndOn(t, name, test)
	}
}

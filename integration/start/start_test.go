package start_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/scramclient"
)

// No test here is parallel: each waits for the whole process to stand still.

var serverTLS, clientTLS *tls.Config

func TestMain(m *testing.M) {
	metrics.NewMeter().Stop()            // The first meter starts a goroutine for good, which must not be in a bubble.
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	serverTLS, clientTLS = server.TLS, server.Client().Transport.(*http.Transport).TLSClientConfig
	clientTLS.ServerName = "example.com"
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// setup is a cluster and a config. Partition n of each topic is led by broker n, if there is one.
type setup struct {
	brokers                  int32
	secure, idempotent, lazy bool
}

func (s setup) String() string {
	return fmt.Sprintf("brokers=%d,secure=%t,idempotent=%t,Full=%t", s.brokers, s.secure, s.idempotent, !s.lazy)
}

// login is the round trips of a connection: TCP and ApiVersions, and then TLS, SaslHandshake
// and two for SCRAM.
func (s setup) login() int {
	if s.secure {
		return 6
	}
	return 2
}

type fixture struct {
	*testing.T
	*network
	cluster *kfake.Cluster
	conf    *sarama.Config
	pipe    saramapipe.Config
}

// measure runs a program on a cluster of its own, with our producer or with sarama's.
func measure[R any](t *testing.T, s setup, ours bool, program func(*fixture) R) (result R) {
	t.Helper()
	// sarama pools channels, which must not pass from one bubble to the next.
	runtime.GC()
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, network: &network{open: map[string]int{}}, conf: sarama.NewConfig(), pipe: saramapipe.Config{Enable: ours}}
		options := []kfake.Opt{kfake.ListenFn(f.Listen), kfake.Ports([]int{9092, 9093, 9094}[:s.brokers]...), kfake.SeedTopics(3, "orders", "payments")}
		f.conf.Net.Proxy.Enable, f.conf.Net.Proxy.Dialer = true, f.network
		f.conf.Producer.Return.Successes, f.conf.Producer.Partitioner = true, sarama.NewManualPartitioner
		f.conf.Producer.RequiredAcks, f.conf.Metadata.Full = sarama.WaitForAll, !s.lazy
		if s.idempotent {
			f.conf.Producer.Idempotent, f.conf.Net.MaxOpenRequests = true, 1
		}
		if sasl := &f.conf.Net.SASL; s.secure {
			f.conf.Net.TLS.Enable, f.conf.Net.TLS.Config = true, clientTLS
			sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = true, sarama.SASLTypeSCRAMSHA256, "user", "password"
			sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return scramclient.New(sasl.Mechanism) }
			options = append(options, kfake.TLS(serverTLS), kfake.EnableSASL(), kfake.Superuser(string(sasl.Mechanism), sasl.User, sasl.Password))
		}
		var err error
		f.cluster, err = kfake.NewCluster(options...)
		require.NoError(t, err)
		t.Cleanup(func() {
			f.cluster.Close()
			time.Sleep(time.Minute) // An open breaker of sarama's keeps a goroutine asleep.
		})
		for partition := range int32(3) {
			for _, topic := range []string{"orders", "payments"} {
				require.NoError(t, f.cluster.MoveTopicPartition(topic, partition, partition%s.brokers))
			}
		}
		result = program(f)
	})
	return result
}

// seed is the address of broker 0.
func (f *fixture) seed() []string { return f.cluster.ListenAddrs()[:1] }

func (f *fixture) keep(p sarama.SyncProducer, err error) sarama.SyncProducer {
	require.NoError(f, err)
	f.Cleanup(func() { assert.NoError(f, p.Close()) })
	return p
}

func (f *fixture) producer() sarama.SyncProducer {
	return f.keep(f.pipe.NewSyncProducer(f.seed(), f.conf))
}

func (f *fixture) client() sarama.Client {
	client, err := sarama.NewClient(f.seed(), f.conf)
	require.NoError(f, err)
	f.Cleanup(func() { assert.NoError(f, client.Close()) })
	return client
}

func (f *fixture) send(p sarama.SyncProducer, topic string, partition int32) {
	_, _, err := p.SendMessage(&sarama.ProducerMessage{Topic: topic, Partition: partition})
	assert.NoError(f, err)
}

type cost struct{ roundTrips, connections, open int }

func (f *fixture) costOf(program func()) (c cost) {
	madeBefore, openBefore := f.connections()
	c.roundTrips = f.roundTrips(program)
	made, open := f.connections()
	c.connections, c.open = made-madeBefore, open-openBefore
	return c
}

func TestFromTheConstructorToTheFirstResult(t *testing.T) {
	for _, place := range []struct{ brokers, leader int32 }{{1, 0}, {3, 0}, {3, 1}} {
		for options := range 8 {
			s := setup{brokers: place.brokers, secure: options&1 != 0, idempotent: options&2 != 0, lazy: options&4 != 0}
			t.Run(fmt.Sprintf("%v,leader=%d", s, place.leader), func(t *testing.T) {
				program := func(f *fixture) cost {
					return f.costOf(func() {
						p := f.producer()
						f.send(p, "orders", place.leader)
						if pipelined, ok := p.(saramapipe.Pipelined); ok {
							assert.True(f, pipelined.Stats().Numbered)
						}
					})
				}
				theirs, ours := measure(t, s, false, program), measure(t, s, true, program)
				t.Logf("sarama %+v, ours %+v", theirs, ours)

				// A login, Metadata, another login, and Produce. An optional ID comes during the second login.
				want := cost{roundTrips: 2*s.login() + 2, connections: 2, open: 2}
				if s.idempotent {
					want.roundTrips++
				}
				assert.Equal(t, want, ours)
				assert.LessOrEqual(t, ours.roundTrips, theirs.roundTrips)
				assert.LessOrEqual(t, ours.connections, theirs.connections)
			})
		}
	}
}

func TestFromTheConstructorToTheFirstCommit(t *testing.T) {
	for _, s := range []setup{{brokers: 1, idempotent: true}, {brokers: 1, idempotent: true, secure: true}} {
		program := func(f *fixture) cost {
			f.conf.Producer.Transaction.ID = "id"
			return f.costOf(func() {
				p := f.producer()
				assert.NoError(f, p.BeginTxn())
				f.send(p, "orders", 0)
				assert.NoError(f, p.CommitTxn())
			})
		}
		theirs, ours := measure(t, s, false, program), measure(t, s, true, program)
		t.Logf("%v: sarama %+v, ours %+v", s, theirs, ours)
		assert.Positive(t, ours.roundTrips)
		assert.LessOrEqual(t, ours.roundTrips, theirs.roundTrips)
		assert.LessOrEqual(t, ours.connections, theirs.connections)
	}
}

func TestTheFirstRecordOfAnotherKnownTopicNeedsNoLogin(t *testing.T) {
	for _, onClient := range []bool{false, true} {
		for _, ours := range []bool{false, true} {
			got := measure(t, setup{brokers: 3}, ours, func(f *fixture) cost {
				var p sarama.SyncProducer
				if onClient {
					p = f.keep(f.pipe.NewSyncProducerFromClient(f.client()))
				} else {
					p = f.producer()
				}
				f.send(p, "orders", 1)
				time.Sleep(time.Minute)
				return f.costOf(func() { f.send(p, "payments", 1) })
			})
			want := cost{roundTrips: 1}
			if onClient && ours {
				want.roundTrips++ // A client tells no leader without connecting to it.
			}
			assert.Equal(t, want, got, "on a client: %t, ours: %t", onClient, ours)
		}
	}
}

func TestProducersOnOneClientConnectOnlyToTheBrokersThatTheyUse(t *testing.T) {
	const producers = 30
	for _, s := range []setup{{brokers: 1}, {brokers: 1, idempotent: true}, {brokers: 3}, {brokers: 3, idempotent: true}} {
		for used := int32(1); used <= s.brokers; used++ {
			t.Run(fmt.Sprintf("%v,used=%d", s, used), func(t *testing.T) {
				measure(t, s, true, func(f *fixture) (none struct{}) {
					client := f.client()
					f.set(func() { f.limit = producers + 1 }) // and the client's own
					for i := range int32(producers) {
						p := f.keep(f.pipe.NewSyncProducerFromClient(client))
						for n := range used {
							f.send(p, "orders", (i+n)%s.brokers)
						}
					}
					made, open := f.connections()
					assert.Equal(f, 1+producers*int(used), open)
					assert.LessOrEqual(f, made, open+producers, "and each has had a control connection")
					return none
				})
			})
		}
	}
}

// A broker counts a connection until it has seen its end, which a dial can overtake.
func TestTheLastConnectionThatABrokerTakesGoesToTheRecords(t *testing.T) {
	for _, s := range []setup{{brokers: 1}, {brokers: 1, idempotent: true}} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			measure(t, s, true, func(f *fixture) (none struct{}) {
				client := f.client()
				f.set(func() { f.limit, f.closeLag = 2, time.Millisecond })
				f.send(f.keep(f.pipe.NewSyncProducerFromClient(client)), "orders", 0)
				return none
			})
		})
	}
}

func TestAProducerOnAClientStartsAsOneWithoutButKeepsOneConnection(t *testing.T) {
	s := setup{brokers: 3}
	got := measure(t, s, true, func(f *fixture) cost {
		client := f.client()
		return f.costOf(func() { f.send(f.keep(f.pipe.NewSyncProducerFromClient(client)), "orders", 2) })
	})
	assert.Equal(t, cost{roundTrips: 2*s.login() + 2, connections: 2, open: 1}, got)
}

func TestOneConnectionToEachBrokerIsEnoughThroughLeaderMoves(t *testing.T) {
	for _, connections := range []int{0, 1, 4} {
		measure(t, setup{brokers: 3}, true, func(f *fixture) (none struct{}) {
			f.limit, f.pipe.Connections = 1, connections
			p := f.producer()
			for move := range int32(6) {
				for partition := range int32(3) {
					f.send(p, "orders", partition)
					f.send(p, "payments", partition)
					require.NoError(f, f.cluster.MoveTopicPartition("orders", partition, move%3))
				}
			}
			return none
		})
	}
}

func TestAFixedNumberOfConnectionsIsReachedOnceTheBrokerAllowsIt(t *testing.T) {
	measure(t, setup{brokers: 1}, true, func(f *fixture) (none struct{}) {
		f.limit, f.pipe.Connections, f.conf.Producer.Retry.Max = 1, 3, 0
		p := f.producer()
		for _, allowed := range []int{1, 3} {
			f.set(func() { f.limit = allowed })
			for range 2 {
				time.Sleep(time.Minute)
				for partition := range int32(3) {
					f.send(p, "orders", partition)
				}
			}
			_, open := f.connections()
			assert.Equal(f, allowed, open)
		}
		return none
	})
}

func TestASilentBrokerHoldsUpNoLookupForLong(t *testing.T) {
	measure(t, setup{brokers: 3, lazy: true}, true, func(f *fixture) (none struct{}) {
		p := f.producer()
		f.send(p, "orders", 0)
		f.set(func() { f.silent = f.seed()[0] })
		began := time.Now()
		f.send(p, "payments", 1)
		assert.Equal(f, 300*time.Millisecond, time.Since(began))

		began = time.Now()
		require.NoError(f, f.cluster.MoveTopicPartition("payments", 1, 2))
		f.send(p, "payments", 1)
		assert.Less(f, time.Since(began), 300*time.Millisecond, "the silent broker is not asked first again")
		return none
	})
}

func TestTenSecondsWithoutALeader(t *testing.T) {
	type load struct{ connections, requests int }
	for _, brokers := range []int32{1, 3} {
		program := func(f *fixture) load {
			p := f.producer()
			f.send(p, "orders", 0)
			admin := f.client()
			var requests atomic.Int64
			end := time.Now().Add(10 * time.Second)
			metadata := kmsg.NewPtrMetadataResponse()
			for _, b := range admin.Brokers() {
				metadata.Brokers = append(metadata.Brokers, listing(f, b))
			}
			metadata.Topics = []kmsg.MetadataResponseTopic{{Topic: new("orders"), Partitions: []kmsg.MetadataResponseTopicPartition{
				{Leader: -1, ErrorCode: int16(sarama.ErrLeaderNotAvailable)},
			}}}
			f.cluster.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				f.cluster.KeepControl()
				if time.Now().Before(end) {
					requests.Add(1)
				}
				metadata.Version = request.GetVersion()
				return new(*metadata), nil, true
			})
			f.cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				f.cluster.KeepControl()
				return &kmsg.ProduceResponse{Version: request.GetVersion(), Topics: []kmsg.ProduceResponseTopic{{
					Topic: "orders", Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: int16(sarama.ErrNotLeaderForPartition)}},
				}}}, nil, true
			})
			before, _ := f.connections()
			for ; time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
				_, _, err := p.SendMessage(&sarama.ProducerMessage{Topic: "orders"})
				require.Error(f, err)
			}
			made, _ := f.connections()
			return load{made - before, int(requests.Load())}
		}
		theirs, ours := measure(t, setup{brokers: brokers}, false, program), measure(t, setup{brokers: brokers}, true, program)
		t.Logf("%d brokers: sarama %+v, ours %+v", brokers, theirs, ours)
		assert.Equal(t, int(brokers)-1, ours.connections, "one to each other broker, for a second opinion")
		// sarama stops asking when its breaker opens. We go on, to deliver once there is a leader.
		const lookupsPerRetry, retryTime = 4, 850 * time.Millisecond // three backoffs of Metadata.Retry, and one of Producer.Retry
		assert.LessOrEqual(t, ours.requests, lookupsPerRetry*int(10*time.Second/retryTime+1))
	}
}

func listing(f *fixture, b *sarama.Broker) kmsg.MetadataResponseBroker {
	host, port, err := net.SplitHostPort(b.Addr())
	require.NoError(f, err)
	number, err := strconv.Atoi(port)
	require.NoError(f, err)
	return kmsg.MetadataResponseBroker{NodeID: b.ID(), Host: host, Port: int32(number)}
}

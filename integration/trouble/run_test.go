package trouble_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

// result is a record's, with its time counted from the first record.
type result struct {
	at  time.Duration
	err error
}

func (r result) String() string { return fmt.Sprintf("%v at %v", r.err, r.at) }

// run sends the load through one producer, and returns the results by record.
func run(t *testing.T, s schedule, pipelined bool) (results [records]result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(s.roundTrip)
		defer c.close()
		conf := s.config()
		conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, c
		client := newClient(t, conf)
		defer client.close()
		p, err := saramapipe.Config{Enable: pipelined}.NewAsyncProducerFromClient(client)
		require.NoError(t, err)
		defer func() { require.NoError(t, p.Close()) }()

		// How fast a producer starts is not this test's subject.
		for partition := range int32(partitions) {
			p.Input() <- &sarama.ProducerMessage{Topic: topic, Partition: partition}
			<-p.Successes()
		}
		start := time.Now()
		for i := range s.faults {
			c.schedule(&s.faults[i])
		}
		var sending sync.WaitGroup
		defer sending.Wait()
		sending.Go(func() {
			for i := range records {
				time.Sleep(time.Until(start.Add(sentAt(i))))
				p.Input() <- &sarama.ProducerMessage{Topic: topic, Partition: int32(i % partitions), Metadata: i}
			}
		})
		giveUp := time.After(time.Hour)
		for range records {
			select {
			case msg := <-p.Successes():
				results[msg.Metadata.(int)] = result{time.Since(start), nil}
			case failure := <-p.Errors():
				results[failure.Msg.Metadata.(int)] = result{time.Since(start), failure.Err}
			case <-giveUp:
				require.FailNow(t, "a record has no result", "pipelined: %t, %v", pipelined, s)
			}
		}
		time.Sleep(time.Minute) // Faults end, lookups return, and sarama's breakers close.
	})
	return results
}

func sentAt(record int) time.Duration { return time.Duration(record) * recordGap }

// splitClient gives sarama's producer other connections than those of its lookups.
// sarama holds a connection's mutex while a lookup waits on it, so sharing them would
// stop the virtual clock. It also spares sarama that wait, which makes the test stricter.
type splitClient struct {
	sarama.Client
	producing sarama.Client
}

func newClient(t *testing.T, conf *sarama.Config) splitClient {
	t.Helper()
	seeds := []string{address(0), address(1), address(2)}
	lookups, err := sarama.NewClient(seeds, conf)
	require.NoError(t, err)
	// The mutex is also held while a request waits for MaxOpenRequests.
	unlimited := *conf
	unlimited.Producer.Idempotent, unlimited.Net.MaxOpenRequests = false, records
	producing, err := sarama.NewClient(seeds, &unlimited)
	require.NoError(t, err)
	return splitClient{lookups, producing}
}

func (c splitClient) Leader(topic string, partition int32) (*sarama.Broker, error) {
	leader, err := c.Client.Leader(topic, partition)
	if err != nil {
		return nil, err
	}
	return c.producing.Broker(leader.ID())
}

func (c splitClient) close() {
	_, _ = c.Close(), c.producing.Close() // They fail only if repeated.
}

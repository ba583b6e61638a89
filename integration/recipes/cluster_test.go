package recipes_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

const topic = "orders"

// TestMain finds any producer that a recipe leaves open.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

// cluster is a broker, and a config that reaches it.
type cluster struct {
	broker  *mocks.Broker
	brokers []string
	cfg     *sarama.Config
}

// onAndOff runs a program with each value of Enable. It checks which producer wrote, by
// the producer ID that only saramapipe asks for.
func onAndOff(t *testing.T, newConfig func() *sarama.Config, program func(*testing.T, saramapipe.Config, *cluster)) {
	t.Helper()
	for _, enable := range []bool{true, false} {
		t.Run(fmt.Sprint("Enable=", enable), func(t *testing.T) {
			c := &cluster{broker: mocks.NewBroker(), cfg: newConfig()}
			defer c.broker.Close()
			c.broker.SetPartitions(topic, 1)
			c.broker.Configure(c.cfg)
			c.brokers = []string{c.broker.Addr()}
			var numbered atomic.Bool
			c.broker.Script(func(request kmsg.Request) mocks.Reply {
				if produce, ok := request.(*kmsg.ProduceRequest); ok {
					var batch kmsg.RecordBatch
					assert.NoError(t, batch.ReadFrom(produce.Topics[0].Partitions[0].Records))
					numbered.Store(batch.ProducerID >= 0)
				}
				return mocks.Reply{}
			})
			program(t, saramapipe.Config{Enable: enable}, c)
			assert.Equal(t, enable, numbered.Load())
		})
	}
}

func (c *cluster) onlyRecord(t *testing.T) *sarama.ConsumerMessage {
	t.Helper()
	log := c.broker.Messages(topic, 0)
	require.Len(t, log, 1)
	return log[0]
}

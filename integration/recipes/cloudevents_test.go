package recipes_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/cloudevents/sdk-go/protocol/kafka_sarama/v2"
	cloudevents "github.com/cloudevents/sdk-go/v2"
	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

func newSender(pipe saramapipe.Config, brokers []string, cfg *sarama.Config, topic string) (*kafka_sarama.Sender, error) {
	cfg.Producer.Return.Successes = true // as kafka_sarama.NewSender does
	producer, err := pipe.NewSyncProducer(brokers, cfg)
	if err != nil {
		return nil, err
	}
	return kafka_sarama.NewSenderFromSyncProducer(topic, producer)
}

func TestCloudEvents(t *testing.T) {
	onAndOff(t, sarama.NewConfig, func(t *testing.T, pipe saramapipe.Config, c *cluster) {
		sender, err := newSender(pipe, c.brokers, c.cfg, topic)
		require.NoError(t, err)
		client, err := cloudevents.NewClient(sender)
		require.NoError(t, err)
		sent := cloudevents.NewEvent()
		sent.SetID("id-1")
		sent.SetType("order.placed")
		sent.SetSource("shop")
		require.NoError(t, sent.SetData(cloudevents.ApplicationJSON, map[string]int{"total": 7}))
		require.NoError(t, client.Send(kafka_sarama.WithMessageKey(t.Context(), sarama.StringEncoder("key")), sent))
		require.NoError(t, sender.Close(t.Context()))

		record := c.onlyRecord(t)
		assert.Equal(t, "key", string(record.Key))
		got, err := binding.ToEvent(t.Context(), kafka_sarama.NewMessageFromConsumerMessage(record))
		require.NoError(t, err)
		assert.Equal(t, []string{"id-1", "order.placed", "shop", `{"total":7}`}, []string{got.ID(), got.Type(), got.Source(), string(got.Data())})
	})
}

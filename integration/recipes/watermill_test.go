package recipes_test

import (
	"cmp"
	"errors"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

// swap is a tracer that gives the publisher another producer.
type swap struct {
	kafka.SaramaTracer // A publisher calls only WrapSyncProducer.
	producer           sarama.SyncProducer
}

func (s swap) WrapSyncProducer(_ *sarama.Config, unused sarama.SyncProducer) sarama.SyncProducer {
	_ = unused.Close()
	return s.producer
}

func newPublisher(pipe saramapipe.Config, config kafka.PublisherConfig, logger watermill.LoggerAdapter) (*kafka.Publisher, error) {
	cfg := cmp.Or(config.OverwriteSaramaConfig, kafka.DefaultSaramaSyncPublisherConfig())
	producer, err := pipe.NewSyncProducer(config.Brokers, cfg)
	if err != nil {
		return nil, err
	}
	if config.Tracer == nil && config.OTELEnabled {
		config.Tracer = kafka.NewOTELSaramaTracer()
	}
	if config.Tracer != nil {
		producer = config.Tracer.WrapSyncProducer(cfg, producer)
	}
	unused := *cfg
	unused.MetricRegistry = metrics.NewRegistry() // Closing a producer unregisters its metrics.
	config.OverwriteSaramaConfig, config.Tracer = &unused, swap{producer: producer}
	publisher, err := kafka.NewPublisher(config, logger)
	if err != nil {
		return nil, errors.Join(err, producer.Close())
	}
	return publisher, nil
}

// stamp stands for the user's own tracer.
type stamp struct {
	kafka.SaramaTracer
	sarama.SyncProducer
}

func (stamp) WrapSyncProducer(_ *sarama.Config, producer sarama.SyncProducer) sarama.SyncProducer {
	return stamp{SyncProducer: producer}
}

func (s stamp) SendMessage(msg *sarama.ProducerMessage) (int32, int64, error) {
	msg.Headers = append(msg.Headers, sarama.RecordHeader{Key: []byte("traced"), Value: []byte("yes")})
	return s.SyncProducer.SendMessage(msg)
}

func TestWatermill(t *testing.T) {
	onAndOff(t, kafka.DefaultSaramaSyncPublisherConfig, func(t *testing.T, pipe saramapipe.Config, c *cluster) {
		config := kafka.PublisherConfig{Brokers: c.brokers, Marshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: c.cfg, Tracer: stamp{}}
		publisher, err := newPublisher(pipe, config, nil)
		require.NoError(t, err)
		sent := message.NewMessage("uuid-1", []byte("payload"))
		sent.Metadata.Set("origin", "test")
		require.NoError(t, publisher.Publish(topic, sent))
		requests, registered := c.cfg.MetricRegistry.Get("request-rate").(metrics.Meter)
		require.True(t, registered)
		assert.Positive(t, requests.Count())
		require.NoError(t, publisher.Close())

		got, err := kafka.DefaultMarshaler{}.Unmarshal(c.onlyRecord(t))
		require.NoError(t, err)
		sent.Metadata.Set("traced", "yes")
		assert.True(t, sent.Equals(got), "got %+v", got)

		config.Marshaler = nil
		_, err = newPublisher(pipe, config, nil)
		assert.ErrorContains(t, err, "missing marshaler")
	})
}

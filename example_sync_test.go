package saramapipe_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
)

func ExampleProducer_ProduceSync() {
	brokers, stop := startKafka()
	defer stop()
	ctx := context.Background()
	producer, err := saramapipe.Config{}.NewProducer(brokers, sarama.NewConfig())
	check(err)

	err = producer.ProduceSync(ctx,
		&sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea"), Metadata: "row 1"},
		&sarama.ProducerMessage{Topic: "orders", Value: make(sarama.ByteEncoder, 2<<20), Metadata: "row 2"},
	)
	var failures sarama.ProducerErrors
	if errors.As(err, &failures) {
		for _, failure := range failures {
			fmt.Println("failed:", failure.Msg.Metadata)
		}
	}
	check(producer.Shutdown(ctx))
	// Output: failed: row 2
}

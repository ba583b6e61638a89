package mocks_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func ExampleProducer() {
	var t complaints // In a test, this is the *testing.T.
	mock := mocks.NewProducer(&t, nil).ExpectProduceAndSucceed().ExpectProduceAndFail(sarama.ErrOutOfBrokers)

	var p saramapipe.CallbackProducer = mock
	for _, value := range []string{"first", "second"} {
		_ = p.Produce(context.Background(), message(value), func(_ *sarama.ProducerMessage, err error) {
			fmt.Println(value, "delivered:", err == nil)
		})
	}
	_ = p.Shutdown(context.Background())
	// Output:
	// first delivered: true
	// second delivered: false
}

// A full buffer and a slow broker, for the code that has to cope with them.
func ExampleProducer_Hold() {
	var t complaints // In a test, this is the *testing.T.
	mock := mocks.NewProducer(&t, nil).ExpectProduceAndSucceed().ExpectProduceAndRefuse(saramapipe.ErrBufferFull)

	release := mock.Hold()
	check(mock.TryProduce(message("first"), nil))
	fmt.Println("refused:", mock.TryProduce(message("second"), nil) != nil, "buffered:", mock.Stats().BufferedMessages)
	release()
	check(mock.Shutdown(context.Background()))
	// Output: refused: true buffered: 1
}

// The offsets of a transaction count only if it commits.
func ExampleProducer_CommittedOffset() {
	var t complaints // In a test, this is the *testing.T.
	ctx, cfg := context.Background(), sarama.NewConfig()
	cfg.Producer.Transaction.ID = "checkout-1"
	cfg.Producer.Idempotent, cfg.Producer.RequiredAcks, cfg.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	mock := mocks.NewProducer(&t, cfg).ExpectCommitAndFail(sarama.ErrGroupAuthorizationFailed)

	for range 2 {
		check(mock.BeginTxn(ctx))
		offsets := map[string][]*sarama.PartitionOffsetMetadata{"carts": {{Partition: 0, Offset: 7}}}
		check(mock.AddOffsetsToTxn(offsets, &sarama.ConsumerGroupMetadata{GroupID: "checkout"}))
		if mock.CommitTxn(ctx) != nil {
			check(mock.AbortTxn(ctx))
		}
		fmt.Println(mock.CommittedOffset("checkout", "carts", 0))
	}
	// Output:
	// 0 false
	// 7 true
}

// The broker refuses the first Produce request, a little late, and takes the retry.
func ExampleBroker_Script() {
	broker, cfg := mocks.NewBroker(), sarama.NewConfig()
	defer broker.Close()
	broker.SetPartitions("orders", 1)
	broker.Configure(cfg)
	cfg.Producer.Return.Successes = true

	refused := false
	broker.Script(func(request kmsg.Request) mocks.Reply {
		if _, produce := request.(*kmsg.ProduceRequest); produce && !refused {
			refused = true
			return mocks.Reply{Err: sarama.ErrNotEnoughReplicas, Delay: 5 * time.Millisecond}
		}
		return mocks.Reply{}
	})

	producer, err := saramapipe.Config{Enable: true}.NewSyncProducer([]string{broker.Addr()}, cfg)
	check(err)
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea")})
	check(err)
	fmt.Println("retries:", producer.(saramapipe.Pipelined).Stats().Retries, "in the log:", len(broker.Messages("orders", 0)))
	check(producer.Close())
	// Output: retries: 1 in the log: 1
}

// Under Gapless, a message behind a failed one takes no expectation.
func ExampleProducer_SetOrdering() {
	var t complaints // In a test, this is the *testing.T.
	producer := mocks.NewProducer(&t, nil)
	producer.SetOrdering(saramapipe.Gapless)
	producer.SetPartitions("orders", 1)
	producer.ExpectProduceAndFail(sarama.ErrInvalidRecord)

	ctx := context.Background()
	for range 2 {
		_ = producer.Produce(ctx, &sarama.ProducerMessage{Topic: "orders"}, func(_ *sarama.ProducerMessage, err error) {
			fmt.Println("stopped:", errors.As(err, new(*saramapipe.StoppedError)))
		})
	}
	fmt.Println(producer.Resume(ctx, "orders", 0))
	// Output:
	// stopped: false
	// stopped: true
	// <nil>
}

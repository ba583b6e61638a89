package saramapipe_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

// startKafka stands in for a cluster that has the topics "orders" and "logs".
func startKafka() (brokers []string, stop func()) {
	broker := mocks.NewBroker()
	broker.SetPartitions("orders", 1)
	broker.SetPartitions("logs", 1)
	check(broker.Listen())
	return []string{broker.Addr()}, broker.Close
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// One constructor changes. The config, the channels and Close are sarama's.
func Example() {
	brokers, stop := startKafka()
	defer stop()
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true

	pipe := saramapipe.Config{Enable: true}
	producer, err := pipe.NewAsyncProducer(brokers, cfg) // was: sarama.NewAsyncProducer(brokers, cfg)
	check(err)

	go func() {
		for _, order := range []string{"tea", "milk"} {
			producer.Input() <- &sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder(order)}
		}
	}()
	for range 2 {
		select {
		case msg := <-producer.Successes():
			fmt.Println(msg.Value, "is at offset", msg.Offset)
		case failure := <-producer.Errors():
			fmt.Println(failure)
		}
	}
	check(producer.Close())
	// Output:
	// tea is at offset 0
	// milk is at offset 1
}

// Concurrent callers share the pipeline, and each waits one round trip.
func ExampleConfig_NewSyncProducer() {
	brokers, stop := startKafka()
	defer stop()
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true

	producer, err := saramapipe.Config{Enable: true}.NewSyncProducer(brokers, cfg)
	check(err)
	partition, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea")})
	check(err)
	fmt.Println("partition", partition, "offset", offset)
	check(producer.Close())
	// Output: partition 0 offset 0
}

// Callbacks take the place of channels, and Flush makes a checkpoint.
func ExampleProducer() {
	brokers, stop := startKafka()
	defer stop()
	ctx := context.Background()

	producer, err := saramapipe.Config{DeliveryTimeout: time.Minute}.NewProducer(brokers, sarama.NewConfig())
	check(err)
	msg := &sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea")}

	done := func(msg *sarama.ProducerMessage, err error) {
		switch {
		case err == nil:
			fmt.Println("stored at offset", msg.Offset)
		case errors.Is(err, saramapipe.ErrOutcomeUnknown):
			fmt.Println("may be stored:", err)
		default:
			fmt.Println("not stored:", err)
		}
	}
	check(producer.Produce(ctx, msg, done))

	check(producer.Flush(ctx))
	fmt.Println("every message has its result")
	check(producer.Shutdown(ctx))
	// Output:
	// stored at offset 0
	// every message has its result
}

// Logs can trade order for speed, and would rather lose a line than stall the program.
func Example_logShipping() {
	brokers, stop := startKafka()
	defer stop()
	cfg := sarama.NewConfig()
	cfg.Producer.Compression = sarama.CompressionZSTD

	pipe := saramapipe.Config{Ordering: saramapipe.Relaxed, MaxBufferedBytes: 16 << 20, DeliveryTimeout: 30 * time.Second}
	producer, err := pipe.NewProducer(brokers, cfg)
	check(err)

	shipped, dropped := 0, 0
	count := func(_ *sarama.ProducerMessage, err error) {
		if err == nil {
			shipped++ // Callbacks run one at a time.
		}
	}
	for i := range 1000 {
		line := &sarama.ProducerMessage{Topic: "logs", Value: sarama.StringEncoder(fmt.Sprint("line ", i))}
		if err := producer.TryProduce(line, count); errors.Is(err, saramapipe.ErrBufferFull) {
			dropped++
		}
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	check(producer.Shutdown(ctx))
	fmt.Println("shipped", shipped, "dropped", dropped)
	// Output: shipped 1000 dropped 0
}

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

func ExampleProducer_CommitTxn() {
	brokers, stop := startKafka()
	defer stop()
	ctx := context.Background()
	cfg := sarama.NewConfig()
	cfg.Producer.Transaction.ID = "checkout-1"
	cfg.Producer.Idempotent, cfg.Producer.RequiredAcks, cfg.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	producer, err := saramapipe.Config{}.NewProducer(brokers, cfg)
	check(err)

	check(producer.BeginTxn(ctx))
	check(producer.Produce(ctx, &sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea")}, nil))
	check(producer.Produce(ctx, &sarama.ProducerMessage{Topic: "logs", Value: sarama.StringEncoder("sold tea")}, nil))

	err = producer.CommitTxn(ctx)
	switch status := producer.TxnStatus(); {
	case err == nil:
		fmt.Println("committed")
	case status&sarama.ProducerTxnFlagAbortableError != 0:
		fmt.Println("abort, then begin again:", err)
	case status&sarama.ProducerTxnFlagFatalError != 0:
		fmt.Println("shut down:", err)
	default:
		fmt.Println("commit again:", err)
	}
	check(producer.Shutdown(ctx))
	// Output: committed
}

func ExampleProducer_AddMessageToTxn() {
	brokers, stop := startKafka()
	defer stop()
	ctx := context.Background()
	cfg := sarama.NewConfig()
	cfg.Producer.Transaction.ID = "billing-1"
	cfg.Producer.Idempotent, cfg.Producer.RequiredAcks, cfg.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	producer, err := saramapipe.Config{}.NewProducer(brokers, cfg)
	check(err)
	// A consumer group's handler gets these from its claim and its session, as examples/exactlyonce shows.
	consumed := &sarama.ConsumerMessage{Topic: "orders", Offset: 41, Value: []byte("tea")}
	member := sarama.NewConsumerGroupMetadata("billing")

	check(producer.BeginTxn(ctx))
	check(producer.Produce(ctx, &sarama.ProducerMessage{Topic: "logs", Value: sarama.ByteEncoder(consumed.Value)}, nil))
	check(producer.AddMessageToTxn(consumed, member))
	err = producer.CommitTxn(ctx)

	fmt.Println(err)
	check(producer.Shutdown(ctx))
	// Output: <nil>
}

// The assertion fails with Enable off, and on a tracing wrapper.
func ExamplePipelined() {
	brokers, stop := startKafka()
	defer stop()
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true
	producer, err := saramapipe.Config{Enable: true}.NewAsyncProducer(brokers, cfg)
	check(err)
	producer.Input() <- &sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea")}
	<-producer.Successes()

	if pipelined, ok := producer.(saramapipe.Pipelined); ok {
		stats := pipelined.Stats()
		for _, b := range stats.Brokers {
			fmt.Println("broker", b.Broker, "is limited by:", b.Limit)
		}
		for _, p := range stats.Troubled {
			fmt.Println(p.Topic, p.Partition, "is failing:", p.Reason)
		}
		for _, a := range stats.Advice {
			fmt.Println(a.Setting, "costs time:", a.Reason)
		}
	}
	check(producer.Close())
	// Output: broker 1 is limited by: none
}

// A Logger shows what goes wrong, and a hook sees every request.
func ExampleHooks() {
	brokers, stop := startKafka()
	defer stop()
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true

	pipe := saramapipe.Config{Enable: true, Logger: slog.New(slog.NewJSONHandler(os.Stderr, nil))}
	pipe.Hooks = &saramapipe.Hooks{OnRequest: func(r saramapipe.RequestInfo) {
		for _, b := range r.Batches {
			fmt.Println("broker", r.Broker, "topic", b.Topic, "messages", b.Messages, "error", b.Err)
		}
	}}
	producer, err := pipe.NewSyncProducer(brokers, cfg)
	check(err)
	_, _, err = producer.SendMessage(&sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea")})
	check(err)
	check(producer.Close())
	// Output: broker 1 topic orders messages 1 error <nil>
}

// Settings can come from a file, and be checked before anything connects.
func ExampleConfig_Validate() {
	var pipe saramapipe.Config
	check(json.Unmarshal([]byte(`{"Enable": true, "Prefer": "low-cost", "Connections": 1000}`), &pipe))
	fmt.Println(pipe.Prefer, pipe.Validate())
	// Output: low-cost kafka: invalid configuration (saramapipe: Connections must be at most 256, not 1000)
}

// To survive a leader's crash, wait for all replicas, and retry for longer than the failover takes.
func Example_failover() {
	cfg := sarama.NewConfig()
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	cfg.Producer.Retry.Max, cfg.Producer.Retry.Backoff = 60, 500*time.Millisecond // about 30 s
	pipe := saramapipe.Config{Enable: true, DeliveryTimeout: 45 * time.Second}

	fmt.Println(cfg.Validate(), pipe.Validate())
	// Output: <nil> <nil>
}

// Any Kafka request can be pipelined.
func ExampleAsyncBroker() {
	brokers, stop := startKafka()
	defer stop()
	ctx := context.Background()
	client, err := sarama.NewClient(brokers, sarama.NewConfig())
	check(err)
	broker, err := saramapipe.Config{}.NewAsyncBroker(client, client.Brokers()[0].ID())
	check(err)

	answers := make(chan string, 2)
	for _, topic := range []string{"orders", "logs"} {
		request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		check(broker.Send(ctx, request, func(response kmsg.Response, err error) {
			if err != nil {
				answers <- err.Error()
				return
			}
			answers <- fmt.Sprint(topic, " has partitions: ", len(response.(*kmsg.MetadataResponse).Topics[0].Partitions))
		}))
	}
	fmt.Println(<-answers)
	fmt.Println(<-answers)
	check(broker.Close())
	check(client.Close())
	// Output:
	// orders has partitions: 1
	// logs has partitions: 1
}

// Keys land where Java's producer puts them, and the other records stay in this zone.
func ExampleSticky() {
	cfg := sarama.NewConfig()
	cfg.RackID = "use1-az1" // the brokers' broker.rack in this zone
	cfg.Producer.Partitioner = saramapipe.Sticky{Keys: sarama.NewMurmur2Partitioner, PreferRack: true}.NewPartitioner

	partition, err := cfg.Producer.Partitioner("views").Partition(&sarama.ProducerMessage{Key: sarama.StringEncoder("foobar")}, 12)
	check(err)
	fmt.Println(partition)
	// Output: 6
}

// Records without a key share a batch, and so compress together.
func ExampleNewStickyPartitioner() {
	broker := mocks.NewBroker()
	defer broker.Close()
	broker.SetPartitions("views", 12)
	cfg := sarama.NewConfig()
	broker.Configure(cfg)
	cfg.Producer.Return.Successes = true

	cfg.Producer.Compression = sarama.CompressionZSTD
	cfg.Producer.Partitioner = saramapipe.NewStickyPartitioner

	producer, err := saramapipe.Config{Enable: true}.NewSyncProducer([]string{broker.Addr()}, cfg)
	check(err)
	defer func() { check(producer.Close()) }()

	// Each call waits for its batch, so the next one moves on.
	used := map[int32]bool{}
	for range 12 {
		partition, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: "views", Value: sarama.StringEncoder("/home")})
		check(err)
		used[partition] = true
	}
	fmt.Println(len(used), "partitions")
	// Output: 12 partitions
}

// Nothing is written behind a failed message until its partition is resumed. The directory
// examples/outbox has a whole relay.
func ExampleProducer_Resume() {
	brokers, stop := startKafka()
	defer stop()
	ctx := context.Background()
	cfg := sarama.NewConfig()
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	pipe := saramapipe.Config{Enable: true, Ordering: saramapipe.Gapless}
	producer, err := pipe.NewProducer(brokers, cfg)
	check(err)

	send := func(row string, size int) {
		msg := &sarama.ProducerMessage{Topic: "orders", Value: make(sarama.ByteEncoder, size), Metadata: row}
		check(producer.Produce(ctx, msg, func(msg *sarama.ProducerMessage, err error) {
			var stopped *saramapipe.StoppedError
			switch {
			case err == nil:
				fmt.Println(row, "is at offset", msg.Offset)
			case errors.As(err, &stopped):
				fmt.Println(row, "is behind", stopped.First.Metadata)
			default:
				fmt.Println(row, "has failed")
			}
		}))
	}
	send("created", 100)
	send("paid", 2<<20) // too large
	send("shipped", 100)
	check(producer.Flush(ctx))
	fmt.Println("stopped:", producer.Stats().Troubled[0].Stopped)

	check(producer.Resume(ctx, "orders", saramapipe.AllPartitions))
	send("paid", 100)
	send("shipped", 100)
	check(producer.Shutdown(ctx))
	// Output:
	// created is at offset 0
	// paid has failed
	// shipped is behind paid
	// stopped: true
	// paid is at offset 1
	// shipped is at offset 2
}

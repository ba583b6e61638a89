package saramapipe_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
)

// Every setting has a default. These are not recommendations.
func ExampleConfig() {
	pipe := saramapipe.Config{
		Enable: true,

		Ordering:          saramapipe.Strict,
		DisableSequencing: false,
		DisableReadBack:   false,

		Prefer:          saramapipe.LowLatency,
		MaxRequestRate:  500,
		MaxInFlight:     16,
		Connections:     2,
		EarlyUploads:    true,
		SendBufferBytes: 4 << 20,

		MaxBufferedBytes:  32 << 20,
		MaxPartitionBytes: 8 << 20,

		RequestTimeout:      20 * time.Second,
		DeliveryTimeout:     2 * time.Minute,
		IdleTimeout:         time.Minute,
		ReconnectBackoff:    100 * time.Millisecond,
		MaxReconnectBackoff: 2 * time.Second,
	}
	fmt.Println(pipe.Validate())
	// Output: <nil>
}

// A flag or an environment variable can hold a preference.
func ExamplePreference_UnmarshalText() {
	prefer := saramapipe.Balanced
	check(prefer.UnmarshalText([]byte("low-cost")))
	fmt.Println(prefer == saramapipe.LowCost)
	// Output: true
}

// Producers of each kind can follow one client, which is closed after them.
func ExampleConfig_NewProducerFromClient() {
	brokers, stop := startKafka()
	defer stop()
	cfg := sarama.NewConfig()
	cfg.Producer.Return.Successes = true
	client, err := sarama.NewClient(brokers, cfg)
	check(err)

	pipe := saramapipe.Config{Enable: true}
	core, err := pipe.NewProducerFromClient(client)
	check(err)
	async, err := pipe.NewAsyncProducerFromClient(client)
	check(err)
	sync, err := pipe.NewSyncProducerFromClient(client)
	check(err)

	fmt.Println(core.Shutdown(context.Background()), async.Close(), sync.Close(), client.Close())
	// Output: <nil> <nil> <nil> <nil>
}

// What a health page would show.
func ExampleStats() {
	brokers, stop := startKafka()
	defer stop()
	ctx := context.Background()
	producer, err := saramapipe.Config{}.NewProducerContext(ctx, brokers, sarama.NewConfig())
	check(err)
	check(producer.Produce(ctx, &sarama.ProducerMessage{Topic: "orders", Value: sarama.StringEncoder("tea")}, nil))
	check(producer.Flush(ctx))

	s := producer.Stats()
	fmt.Println("buffered:", s.BufferedMessages, s.BufferedBytes)
	fmt.Println("results:", s.Succeeded, s.Failed, s.Unknown)
	fmt.Println("sent:", s.Requests, s.Batches, s.SentBytes)
	fmt.Println("setbacks:", s.Retries, s.Throttles, s.EpochBumps)
	fmt.Println("early uploads:", s.UploadsReleased, s.UploadsTakenBack)
	for _, p := range s.Troubled {
		fmt.Println(p.Topic, p.Partition, p.Reason, "numbered:", s.Numbered && !p.Unnumbered)
	}
	for _, a := range s.Advice {
		fmt.Println(a.Setting, a.Reason, a.Seen)
	}
	for _, b := range s.Brokers {
		if b.Limit != saramapipe.LimitNone && b.Limit != saramapipe.LimitPrice {
			fmt.Println("broker", b.Broker, "is held back by:", b.Limit)
		}
	}
	for _, c := range s.Connections {
		switch c.State {
		case saramapipe.StateReady:
			fmt.Println("connected to broker", c.Broker)
		case saramapipe.StateDisconnected, saramapipe.StateConnecting, saramapipe.StateHandshaking:
			fmt.Println("broker", c.Broker, "is", c.State)
		}
	}
	for _, topic := range s.Topics {
		switch topic.ReadBack {
		case saramapipe.ReadBackUntried, saramapipe.ReadBackAvailable:
		case saramapipe.ReadBackUnavailable:
			fmt.Println(topic.Topic, "cannot be read:", topic.Reason)
		}
	}
	check(producer.Shutdown(ctx))
	// Output:
	// buffered: 0 0
	// results: 1 0 0
	// sent: 1 1 71
	// setbacks: 0 0 0
	// early uploads: 0 0
	// connected to broker 1
}

// An error may wrap several of these, and sarama's too, so errors.Is tells them apart.
func Example_errors() {
	causeOf := func(err error) string {
		is := func(target error) bool { return errors.Is(err, target) }
		switch {
		case is(saramapipe.ErrPanicked), is(saramapipe.ErrBrokerClosed):
			return "the program"
		case is(saramapipe.ErrNoBrokers), is(saramapipe.ErrWrongCluster), is(saramapipe.ErrProducerIDRefused):
			return "the cluster's setup"
		case is(saramapipe.ErrStaleMetadata), is(saramapipe.ErrBrokerMoved):
			return "a change in the cluster"
		case is(saramapipe.ErrDeliveryTimeout), is(saramapipe.ErrUploadTakenBack):
			return "a slow or failing broker"
		default:
			return "something else"
		}
	}

	brokers, stop := startKafka()
	defer stop()
	client, err := sarama.NewClient(brokers, sarama.NewConfig())
	check(err)
	var broker *saramapipe.AsyncBroker
	broker, err = saramapipe.Config{}.NewAsyncBroker(client, client.Brokers()[0].ID())
	check(err)
	check(broker.Close())
	_, err = broker.Do(context.Background(), kmsg.NewPtrMetadataRequest())
	fmt.Println("ready:", broker.Ready(), "because of", causeOf(err))
	check(client.Close())
	// Output: ready: false because of the program
}

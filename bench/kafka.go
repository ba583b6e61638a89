package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/saramapipe/saramapipe/bench/internal/link"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// packetPort is free, since the network namespace is ours.
const packetPort = ":9092"

// setups describes each real broker, with estimates of its start and of how long
// its JIT compiler needs on two cores.
var setups = map[plan.Broker]struct {
	nodes         int
	properties    map[string]string
	start, warmUp time.Duration
}{
	plan.OneNode: {nodes: 1, start: 15 * time.Second, warmUp: time.Minute},
	plan.TunedBuffers: {nodes: 1, start: 15 * time.Second, warmUp: time.Minute, properties: map[string]string{
		"socket.receive.buffer.bytes": "-1", "socket.send.buffer.bytes": "-1",
	}},
	plan.ThreeNodes: {nodes: 3, start: 20 * time.Second, warmUp: 3 * time.Minute},
}

func (o options) warmUpOf(broker plan.Broker) time.Duration {
	return cmp.Or(o.brokerWarmUp, setups[broker].warmUp)
}

// kafka is a running cluster.
type kafka struct {
	*kafkatest.Cluster
	serves  plan.Broker
	brokers []string // all of them, as advertised
	admin   *kadm.Client
}

// prepareKafka leaves only the wanted broker running, so that no other takes CPU.
func (l *lab) prepareKafka(ctx context.Context, wanted plan.Broker, upcoming []plan.Row) error {
	if l.kafka != nil && l.kafka.serves == wanted {
		return nil
	}
	if err := l.stopKafka(); err != nil || wanted == plan.Sink {
		return err
	}
	setup := setups[wanted]
	var cluster *kafkatest.Cluster
	var err error
	if l.brokers != "" {
		cluster, err = kafkatest.Connect(ctx, strings.Split(l.brokers, ","))
	} else {
		fmt.Fprintln(os.Stderr, "  starting Kafka")
		options := kafkatest.RealOptions{Version: l.kafkaVersion, Nodes: setup.nodes, Properties: setup.properties, FullJIT: true}
		if l.packets != nil {
			options.Routed = &kafkatest.Routed{Addr: link.NearHost + packetPort, Advertised: link.FarHost + packetPort}
		}
		cluster, err = kafkatest.StartReal(ctx, options)
	}
	if err != nil {
		return err
	}
	l.kafka = &kafka{Cluster: cluster, serves: wanted}
	if err := l.kafka.connect(ctx, setup.nodes); err != nil || l.brokers != "" {
		return err
	}
	return l.warmKafka(ctx, upcoming)
}

func (k *kafka) connect(ctx context.Context, nodes int) error {
	brokers, err := k.Brokers(ctx)
	if err != nil {
		return err
	}
	if len(brokers) != nodes {
		return fmt.Errorf("the row needs a cluster of %d, not of %d", nodes, len(brokers))
	}
	for _, broker := range brokers {
		k.brokers = append(k.brokers, broker.Addr)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.brokers...))
	if err != nil {
		return err
	}
	k.admin = kadm.NewClient(client)
	return nil
}

func (l *lab) stopKafka() error {
	k := l.kafka
	if k == nil {
		return nil
	}
	l.kafka = nil
	if k.admin != nil {
		k.admin.Close()
	}
	return k.Close()
}

// keepBroker saves each of many short runs the start and warm-up of a broker.
func keepBroker(ctx context.Context, broker plan.Broker, o options) (err error) {
	if broker == plan.Sink {
		return errors.New("that row needs no Kafka")
	}
	l := &lab{options: o, workers: &workers{kafkaVersion: o.kafkaVersion}}
	defer func() { err = errors.Join(err, l.stopKafka()) }()
	if err := l.workers.build(ctx, nil); err != nil {
		return err
	}
	if err := l.prepareKafka(ctx, broker, plan.Rows()); err != nil {
		return err
	}
	fmt.Printf("Ready until process %d is interrupted: -brokers %s\n", os.Getpid(), strings.Join(l.kafka.brokers, ","))
	<-ctx.Done()
	return nil
}

package saramapipe

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/message"
	"github.com/saramapipe/saramapipe/internal/partitioner"
	"github.com/saramapipe/saramapipe/internal/saramaclient"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// NewProducer connects to a cluster. It ignores Enable, and refuses a Version
// below 0.11. A nil conf means sarama.NewConfig(). Producer.Return is not used.
func (c Config) NewProducer(addrs []string, conf *sarama.Config) (*Producer, error) {
	return c.NewProducerContext(context.Background(), addrs, conf)
}

// NewProducerContext is [Config.NewProducer] that gives up when ctx ends. It then closes
// what it has opened, and returns ctx's error. ctx has no bearing on a producer once it
// has been returned.
func (c Config) NewProducerContext(ctx context.Context, addrs []string, conf *sarama.Config) (*Producer, error) {
	if conf == nil {
		conf = sarama.NewConfig()
	}
	s, err := c.resolveForProducer(conf)
	if err != nil {
		return nil, err
	}
	var p *Producer
	var seeds []string
	if seeds, s.sarama, err = cluster.Prepare(ctx, addrs, conf); err == nil && ctx.Err() == nil {
		p, err = newProducer(ctx, s, seeds, nil)
	}
	if p == nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return p, err
}

// NewProducerFromClient is NewProducer on the user's client, which it never
// closes. Records travel on connections of the producer's own.
func (c Config) NewProducerFromClient(client sarama.Client) (*Producer, error) {
	if err := checkClient(client); err != nil {
		return nil, err
	}
	s, err := c.resolveForProducer(client.Config())
	if err != nil {
		return nil, err
	}
	return newProducer(context.Background(), s, nil, saramaclient.Borrow(client, s.log))
}

// newProducer joins the parts. It is given either seeds or the user's client.
func newProducer(ctx context.Context, s *settings, seeds []string, client *saramaclient.Client) (*Producer, error) {
	directory, topics := cluster.NewDirectory(s.sarama, seeds), new(cluster.Topics)
	opts := s.engineOptions()
	opts.KnownTopic = topics.Leaders
	l := newLoop(s, opts, directory, s.connect)
	p := &Producer{
		settings:     s,
		interceptors: message.NewInterceptors(s.sarama.Producer.Interceptors, s.log),
		loop:         l,
		lifecycle:    newLifecycle(),
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())

	lookups := cluster.Config{
		Sarama: s.sarama, Directory: directory, Control: l.control, ProduceQueues: l.produceQueues, AvoidDials: client != nil,
		RequestTimeout: s.RequestTimeout, Log: s.log, Retries: &l.observer.lookups,
	}
	l.startRead = func(queue *cluster.Queue, read engine.Read) {
		p.background.Go(func() { l.onRead(read, cluster.ReadBack(p.ctx, lookups, queue, read)) })
	}
	refresher := cluster.NewRefresher(cluster.RefresherConfig{
		Config: lookups, Sink: l, Topics: topics, Wanted: l.metadataWanted, Retry: s.metadataRetry, ReadBack: opts.NoReadBack == nil && opts.Sequencing != engine.SequenceNever,
	})
	ids := &cluster.ProducerIDs{
		Config: lookups, Sink: l, Wanted: l.producerIDWanted, Reached: refresher.Reached, Optional: opts.Sequencing == engine.SequenceIfPossible,
	}
	var lists partitioner.Source = cluster.NewLists(p.ctx, refresher)
	if client != nil {
		lists, l.follower = client, &clientFollower{Client: client, ctx: p.ctx, refresher: refresher, loop: l}
		refresher.Follow(l.follower)
	}
	l.route = p.route
	p.router = partitioner.NewRouter(partitioner.Config{
		Source:          lists,
		NewPartitioner:  s.sarama.Producer.Partitioner,
		DeliveryTimeout: s.DeliveryTimeout,
		Emit:            p.enqueue,
		Log:             s.log,
	})

	stopWatching := context.AfterFunc(ctx, func() { p.cancel(ctx.Err()) })
	err := p.connect(opts, refresher, ids)
	if !stopWatching() {
		err = ctx.Err()
	}
	if err != nil {
		p.disconnect()
		_ = syncx.Await(ctx, s.log.Flush()) // The caller no longer waits if ctx has ended.
		return nil, err
	}

	p.background.Go(func() { refresher.Run(p.ctx) })
	if p.transactor != nil {
		p.background.Go(p.transactor.addPartitionsLoop)
	} else {
		p.background.Go(func() { ids.Run(p.ctx) })
	}
	if s.metrics != nil {
		p.background.Go(func() { s.metrics.Publish(p.ctx, p.metricsSnapshot) })
	}
	p.startDeliverer()
	go p.shutdownLoop()
	return p, nil
}

// connect waits for what sarama's constructors wait for, and for nothing else: all topics
// under Metadata.Full, and a producer ID that the user has asked for.
func (p *Producer) connect(opts engine.Options, refresher *cluster.Refresher, ids *cluster.ProducerIDs) (err error) {
	s := p.settings
	required := opts.Sequencing == engine.SequenceAlways
	// A producer ID must not be taken along to another cluster, so we have to know whose it is.
	if (required || opts.Transactional) && refresher.Client != nil && !refresher.Located() {
		refresher.Locate(p.ctx)
	}
	if refresher.Client == nil && s.sarama.Metadata.Full {
		if err := refresher.Bootstrap(p.ctx); err != nil {
			return err
		}
	}
	switch {
	case opts.Transactional:
		p.transactor, err = newTransactor(p.ctx, p.loop, refresher.Config, s.txnRetry)
	case required:
		err = ids.Require(p.ctx, s.txnRetry)
	}
	return err
}

package producer

import (
	"context"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/cluster/saramaclient"
	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// New joins the parts. It is given either seeds or the user's client.
func New(ctx context.Context, s *Settings, seeds []string, client *saramaclient.Client) (*Producer, error) {
	directory, known := cluster.NewDirectory(s.Sarama, seeds), new(topics.Store)
	s.addRetries()
	opts := s.Engine
	opts.KnownTopic = func(name string) engine.TopicMetadata { return known.Get(name).TopicMetadata }
	l := newLoop(s, opts, directory)
	p := &Producer{
		settings:     s,
		interceptors: message.NewInterceptors(s.Sarama.Producer.Interceptors, s.Log),
		loop:         l,
		lifecycle:    newLifecycle(),
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())

	lookups := cluster.Config{
		Sarama: s.Sarama, Directory: directory, Control: l.control, ProduceQueues: l.produceQueues, AvoidDials: client != nil,
		RequestTimeout: s.RequestTimeout, Log: s.Log, Retries: &l.observer.lookups,
	}
	l.startRead = func(queue *cluster.Queue, read engine.Read) {
		p.background.Go(func() {
			cluster.ReadBack(p.ctx, lookups, queue, read)
			l.event(func(now mono.Time) { l.engine.OnRead(read, now) })
		})
	}
	refresher := cluster.NewRefresher(cluster.RefresherConfig{
		Config: lookups, Sink: l, Topics: known, Wanted: l.metadataWanted, Retry: s.metadataRetry, ReadBack: opts.NoReadBack == nil && opts.Sequencing != engine.SequenceNever,
	})
	ids := &cluster.ProducerIDs{
		Config: lookups, Sink: l, Wanted: l.producerIDWanted, Reached: refresher.Reached, Optional: opts.Sequencing == engine.SequenceIfPossible,
	}
	var lists partitioner.Source = cluster.NewLists(p.ctx, refresher)
	if client != nil {
		lists, l.follower = client.Lists(known), &clientFollower{Client: client, ctx: p.ctx, refresher: refresher, loop: l}
		refresher.Follow(l.follower)
	}
	l.route = p.route
	p.router = partitioner.NewRouter(partitioner.Config{
		Topics:          known,
		Source:          lists,
		NewPartitioner:  s.Sarama.Producer.Partitioner,
		DeliveryTimeout: opts.DeliveryTimeout,
		Emit:            p.enqueue,
		Log:             s.Log,
	})

	stopWatching := context.AfterFunc(ctx, func() { p.cancel(ctx.Err()) })
	err := p.connect(opts, refresher, ids)
	if !stopWatching() {
		err = ctx.Err()
	}
	if err != nil {
		p.disconnect()
		_ = syncx.Await(ctx, s.Log.Flush()) // The caller no longer waits if ctx has ended.
		return nil, err
	}

	p.background.Go(func() { refresher.Run(p.ctx) })
	if p.transactor != nil {
		p.background.Go(p.transactor.addPartitionsLoop)
	} else {
		p.background.Go(func() { ids.Run(p.ctx) })
	}
	if s.Metrics != nil {
		p.background.Go(func() { s.Metrics.Publish(p.ctx, p.loop.metricsSnapshot) })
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
	if (required || opts.Transactional) && refresher.Client != nil {
		if found := refresher.Locate(p.ctx); !found && opts.Transactional {
			if err := p.loop.follower.FindCoordinator(p.ctx, s.txnRetry); err != nil {
				return err
			}
			refresher.Locate(p.ctx)
		}
	}
	if refresher.Client == nil && s.Sarama.Metadata.Full {
		if err := refresher.Bootstrap(p.ctx); err != nil {
			return err
		}
	}
	switch {
	case opts.Transactional:
		p.transactor, err = newTransactor(p.ctx, p.loop, refresher.Config)
	case required:
		err = ids.Require(p.ctx, s.txnRetry)
	}
	return err
}

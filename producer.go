package saramapipe

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// Producer is the pipelined producer with callbacks in place of channels. The
// sarama-style producers are built on it. Any number of goroutines may use it.
// End it with [Producer.Shutdown].
type Producer struct {
	settings   *settings
	client     sarama.Client
	owned      *ownedClient // nil if the client is the user's
	cluster    *cluster
	transactor *transactor // nil without a transactional ID

	// ctx ends the keepers of metadata, identity and metrics.
	ctx             context.Context
	cancel          context.CancelCauseFunc
	keepers         sync.WaitGroup
	clientCalls     crew // goroutines that may be blocked in the client
	clientRefresher clientRefresher
	metadataWanted  signal
	identityWanted  signal
	clusterBack     signal // metadata works again after a failure
	resultsReady    signal

	interceptorsMu sync.Mutex // sarama runs interceptors one at a time

	topicsMu    sync.RWMutex
	topics      map[string]*topic
	newestTopic atomic.Pointer[topic] // spares a producer of one topic the lookup

	clock clock

	lifecycle

	// mu guards the fields below. It is never held across I/O or a callback.
	mu       sync.Mutex
	engine   *engine.Engine[message]
	effects  engine.Effects[message]
	lanes    map[*engine.Conn[message]]*lane
	ticker   *time.Timer
	backlog  backlog
	lastFull time.Time                // when a sender last found the backlog full
	results  []engine.Result[message] // waiting for the delivery goroutine
	hurrying int                      // callers who wait for results, and so end the lingering
	closed   bool                     // takes no more messages
	offline  bool                     // opens no more connections

	loggedUnnumbered bool
}

// NewProducer connects to a cluster. It ignores Enable, and refuses a Version
// below 0.11. A nil conf means sarama.NewConfig(). Producer.Return is not used.
func (c Config) NewProducer(addrs []string, conf *sarama.Config) (*Producer, error) {
	if conf == nil {
		conf = sarama.NewConfig()
	}
	s, err := c.resolveForProducer(conf)
	if err != nil {
		return nil, err
	}
	owned, err := newOwnedClient(addrs, conf)
	if err != nil {
		return nil, err
	}
	s.sarama = owned.config()
	return newProducer(s, owned.Client, owned, addrs)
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
	return newProducer(s, client, nil, nil)
}

func newProducer(s *settings, client sarama.Client, owned *ownedClient, seeds []string) (*Producer, error) {
	opts := engineOptions(s)
	p := &Producer{
		settings:       s,
		client:         client,
		owned:          owned,
		cluster:        newCluster(s.sarama, seeds),
		metadataWanted: newSignal(),
		identityWanted: newSignal(),
		clusterBack:    newSignal(),
		resultsReady:   newSignal(),
		topics:         map[string]*topic{},
		lifecycle:      newLifecycle(),
		engine:         engine.New[message](opts),
		lanes:          map[*engine.Conn[message]]*lane{},
		backlog:        newBacklog(s.MaxBufferedBytes),
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.ticker = time.AfterFunc(math.MaxInt64, func() { p.update(p.engine.Tick) })

	takeSeeds := func() { p.cluster.setClientSeeds(addressesInClient(client)) }
	takeSeeds()
	p.clientRefresher = clientRefresher{client: client, crew: &p.clientCalls, after: takeSeeds}

	var err error
	switch {
	case opts.Transactional:
		p.transactor, err = newTransactor(p)
	case opts.Sequencing == engine.SequenceAlways:
		err = p.requireIdentity()
	case opts.Sequencing == engine.SequenceIfPossible:
		p.identityWanted.raise()
	}
	if err != nil {
		p.disconnect()
		p.releaseClient()
		return nil, err
	}
	p.keepers.Go(p.keepMetadata)
	if p.transactor != nil {
		p.keepers.Go(p.transactor.keepAnnouncing)
	} else {
		p.keepers.Go(p.keepIdentity)
	}
	if s.metrics != nil {
		p.keepers.Go(p.keepMetrics)
	}
	go p.live()
	return p, nil
}

// update runs one event through the engine and carries out its effects, none of
// which blocks.
func (p *Producer) update(event func(now time.Time)) {
	p.mu.Lock()
	now := time.Now()
	event(now)
	p.concludeEvent(now)
}

// concludeEvent is the rest of update, and releases p.mu.
func (p *Producer) concludeEvent(now time.Time) {
	warn := p.carryOutEffects()
	if p.transactor.afterEvent(now) {
		p.carryOutEffects()
	}
	p.mu.Unlock()

	if warn {
		logf("the cluster has given no producer ID, or refuses numbered batches; meanwhile each partition sends one batch at a time, and a retry can duplicate it")
	}
}

// carryOutEffects reports whether batches have just begun to go unnumbered.
func (p *Producer) carryOutEffects() (warn bool) {
	if !p.engine.HasEffects() {
		return false
	}
	fx := &p.effects
	p.engine.Collect(fx)

	if len(fx.Results) > 0 {
		p.report(fx.Results...)
		clear(fx.Results)
	}
	if !p.offline {
		for _, state := range fx.Wake {
			if p.lanes[state] == nil {
				p.lanes[state] = newLane(p, state)
			}
			p.lanes[state].broker.wake.raise()
		}
		for _, state := range fx.Close {
			p.lanes[state].broker.reconnect(errIdle)
		}
		if pauses := fx.Backoffs; len(pauses) > 0 {
			go p.setPauses(pauses)
		}
		if !fx.TickAt.IsZero() {
			p.ticker.Reset(time.Until(fx.TickAt))
		}
	}
	if fx.Refresh {
		p.metadataWanted.raise()
	}
	if fx.InitProducerID && p.transactor != nil {
		p.transactor.state.NumbersBroken()
	} else if fx.InitProducerID {
		p.identityWanted.raise()
	}
	warn = fx.Unsequenced && !p.loggedUnnumbered
	p.loggedUnnumbered = p.loggedUnnumbered || warn
	return warn
}

// hurry counts a caller in or out of those who wait for results.
func (p *Producer) hurry(delta int) {
	p.update(func(now time.Time) {
		p.hurrying += delta
		p.engine.SetFlushing(p.hurrying > 0, now)
	})
}

// Flush sends what is lingering, and waits until the callbacks of all messages
// accepted before it have returned. It returns nil whatever their results, or
// ctx's error.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	reported := p.backlog.whenReported()
	p.mu.Unlock()
	p.hurry(+1)
	defer p.hurry(-1)
	return await(ctx, reported)
}

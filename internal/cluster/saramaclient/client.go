// Package saramaclient wraps the sarama.Client that a user has supplied, for the config,
// the cluster's addresses and the partition lists.
//
// Any call on a sarama.Client can block for seconds behind one silent broker, even
// one that only reads its cache. So once a producer is running, such calls are
// made on goroutines of their own, and whoever waits for one can give up.
package saramaclient

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/panics"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// Client is the user's client, which is never closed.
type Client struct {
	sarama.Client
	log logging.Logger

	viewer viewer

	mu         sync.Mutex // guards the fields below
	topics     map[string]struct{}
	all        bool
	suspects   map[int32]string // see Mend
	refreshing bool
}

// Borrow wraps the user's client.
func Borrow(client sarama.Client, log logging.Logger) *Client {
	return &Client{Client: client, log: log, topics: map[string]struct{}{}, suspects: map[int32]string{}}
}

// start runs a call that may block in the client, and returns a channel that closes at its
// end. Shutdown does not wait for it: a call that is blocked is left to end with the client.
func start(call func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		panics.Handle(call)
	}()
	return done
}

func endsWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// FollowBroker returns a function that follows a broker's address in the client's
// metadata, for one goroutine to call. The client forgets a broker that fails, so
// the last known address stands in.
func (c *Client) FollowBroker(id int32) (func(context.Context) (string, error), error) {
	find := func() (string, error) {
		if b := c.find(id); b != nil {
			return b.Addr(), nil
		}
		return "", sarama.ErrBrokerNotFound
	}
	last, err := find()
	if err != nil {
		refreshErr := c.RefreshMetadata()
		if last, err = find(); err != nil {
			return nil, sarama.Wrap(err, refreshErr)
		}
	}
	return func(ctx context.Context) (string, error) {
		if current, err := syncx.Interruptible(ctx, "the client", find, nil); err == nil {
			last = current
		}
		return last, context.Cause(ctx)
	}, nil
}

// FindCoordinator has the client look for the transaction coordinator, as sarama's producer does. The
// client reveals only the seed that it will try next, and this takes it past those that are down.
func (c *Client) FindCoordinator(ctx context.Context, policy retry.Policy) error {
	find := func() (*sarama.Broker, error) { return c.TransactionCoordinator(c.Config().Producer.Transaction.ID) }
	return policy.Do(ctx, func() (retry.Next, error) {
		if _, err := syncx.Interruptible(ctx, "the client", find, nil); err != nil {
			return retry.Again, err
		}
		return retry.Stop, nil
	}, func(err error) { c.log.Debugf("the client could not find the transaction coordinator: %v", err) })
}

// Refresh has the client refresh the given topics, or with none, all that it
// follows. It returns at once. Refreshes run one at a time, and the calls that
// come during one are merged into the next.
func (c *Client) Refresh(topics ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, topic := range topics {
		c.topics[topic] = struct{}{}
	}
	c.all = c.all || len(topics) == 0
	c.startLocked()
}

// Mend sees to it that the client can use a broker which takes records for a topic. If it
// lacks the broker, it refreshes the topic. If its connection fails a request, that is closed,
// so that the next user dials again: a refresh that found it dead would drop the broker,
// and back off if it has no other. Mend returns at once.
func (c *Client) Mend(broker int32, topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.suspects[broker] = topic
	c.startLocked()
}

func (c *Client) startLocked() {
	if !c.refreshing {
		c.refreshing = true
		start(c.refreshLoop)
	}
}

func (c *Client) refreshLoop() {
	for {
		suspects, topics, all := c.takeWanted()
		topics = append(topics, c.mend(suspects)...)
		switch {
		case all && c.Config().Metadata.Full:
			topics = nil
		case all:
			topics, _ = c.Topics() // It fails only once closed, and then so does the refresh.
		case len(topics) == 0 && len(suspects) > 0:
			continue
		case len(topics) == 0:
			return
		}
		if err := c.RefreshMetadata(topics...); err != nil {
			c.log.Debugf("the client could not refresh its metadata: %v", err)
		}
	}
}

// mend returns the topics to refresh for the brokers that the client lacks.
func (c *Client) mend(suspects map[int32]string) (topics []string) {
	for id, topic := range suspects {
		if b := c.find(id); b == nil {
			topics = append(topics, topic)
		} else if c.ping(b, topic) != nil {
			// The failure may have closed it, and another user may have opened it again since.
			if err := c.ping(b, topic); err != nil {
				c.log.Debugf("closing the client's connection to %s: %v", b.Addr(), err)
				_ = b.Close() // It fails only if it is closed already.
			}
		}
	}
	return topics
}

// ping returns the error of a request on the client's connection to a broker, if it has one.
func (c *Client) ping(b *sarama.Broker, topic string) (err error) {
	if connected, _ := b.Connected(); connected {
		_, err = b.GetMetadata(sarama.NewMetadataRequest(c.Config().Version, []string{topic}))
	}
	return err
}

// find returns one of the client's brokers, or nil. Unlike the client's Broker, it does not connect.
func (c *Client) find(id int32) *sarama.Broker {
	for _, b := range c.Brokers() {
		if b.ID() == id {
			return b
		}
	}
	return nil
}

func (c *Client) takeWanted() (suspects map[int32]string, topics []string, all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	suspects, topics, all = maps.Clone(c.suspects), slices.Sorted(maps.Keys(c.topics)), c.all
	clear(c.suspects)
	clear(c.topics)
	c.all, c.refreshing = false, all || len(topics)+len(suspects) > 0
	return suspects, topics, all
}

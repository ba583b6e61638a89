// Package saramaclient wraps the sarama.Client that a user has supplied, for the config,
// the seed addresses and the partition lists.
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

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/logging"
	"github.com/saramapipe/saramapipe/internal/panics"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// Client is the user's client, which is never closed.
type Client struct {
	sarama.Client
	log logging.Logger

	setSeeds func([]string) // see WatchSeeds
	lists    listCache

	mu         sync.Mutex // guards the fields below
	topics     map[string]struct{}
	all        bool
	refreshing bool
}

// Borrow wraps the user's client.
func Borrow(client sarama.Client, log logging.Logger) *Client {
	return &Client{Client: client, log: log}
}

// Go runs f, which may block in the client, on a goroutine of its own. Nothing waits
// for it: a call that is blocked is left to end with the client.
func (c *Client) Go(f func()) { go panics.Handle(f) }

// WatchSeeds tells set where the client would look for the cluster, now and after
// each [Client.Refresh]. It must precede the first of those.
func (c *Client) WatchSeeds(set func(addresses []string)) {
	c.setSeeds = set
	set(c.seeds())
}

func (c *Client) seeds() []string {
	var addresses []string
	for _, b := range c.Brokers() {
		addresses = append(addresses, b.Addr())
	}
	if len(addresses) == 0 {
		// Without metadata this is a seed, which the client reveals in no other way.
		if seed := c.LeastLoadedBroker(); seed != nil {
			addresses = append(addresses, seed.Addr())
		}
	}
	return addresses
}

// FollowBroker returns a function that follows a broker's address in the client's
// metadata, for one goroutine to call. The client forgets a broker that fails, so
// the last known address stands in.
func (c *Client) FollowBroker(id int32) (func(context.Context) (string, error), error) {
	find := func() (string, error) {
		for _, b := range c.Brokers() {
			if b.ID() == id {
				return b.Addr(), nil
			}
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

// Refresh has the client refresh the given topics, or with none, all that it
// follows. It returns at once. Refreshes run one at a time, and the calls that
// come during one are merged into the next.
func (c *Client) Refresh(topics ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.topics == nil {
		c.topics = map[string]struct{}{}
	}
	for _, topic := range topics {
		c.topics[topic] = struct{}{}
	}
	c.all = c.all || len(topics) == 0
	if !c.refreshing {
		c.refreshing = true
		c.Go(c.refreshLoop)
	}
}

func (c *Client) refreshLoop() {
	for {
		topics, all := c.takeWanted()
		switch {
		case all && c.Config().Metadata.Full:
			topics = nil
		case all:
			topics, _ = c.Topics() // It fails only once closed, and then so does the refresh.
		case len(topics) == 0:
			return
		}
		if err := c.RefreshMetadata(topics...); err != nil {
			c.log.Debugf("the client could not refresh its metadata: %v", err)
		}
		if c.setSeeds != nil {
			c.setSeeds(c.seeds())
		}
	}
}

func (c *Client) takeWanted() (topics []string, all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	topics, all = slices.Sorted(maps.Keys(c.topics)), c.all
	c.topics, c.all = nil, false
	c.refreshing = all || len(topics) > 0
	return topics, all
}

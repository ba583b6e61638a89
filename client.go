package saramapipe

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// Any call on a sarama.Client can block for seconds behind one silent broker,
// even one that only reads its cache. So none is made on the path of a record.

func checkClient(client sarama.Client) error {
	switch {
	case client == nil:
		return configError("the client must not be nil")
	case client.Closed():
		return sarama.ErrClosedClient
	}
	return nil
}

// explainSeedError adds the likely cause where the client has read another
// protocol's first bytes as a size, which it reports only as a number.
func explainSeedError(err error) error {
	decoding, ok := errors.AsType[sarama.PacketDecodingError](err)
	if !ok {
		return err
	}
	var size int32
	if n, _ := fmt.Sscanf(decoding.Info, "message of length %d too large", &size); n == 0 {
		return err
	}
	prefix := bytes.NewReader(binary.BigEndian.AppendUint32(nil, uint32(size)))
	if _, cause := readFrameSize(prefix, correlationBytes, int(sarama.MaxResponseSize)); cause != nil {
		return fmt.Errorf("%w (%w)", err, cause)
	}
	return err
}

// addressesInClient returns where the client would look for the cluster.
func addressesInClient(client sarama.Client) []string {
	var addresses []string
	for _, b := range client.Brokers() {
		addresses = append(addresses, b.Addr())
	}
	if len(addresses) == 0 {
		// Without metadata this is a seed, which the client reveals in no other way.
		if seed := client.LeastLoadedBroker(); seed != nil {
			addresses = append(addresses, seed.Addr())
		}
	}
	return addresses
}

// addressInClient returns a function that follows a broker's address in the
// client's metadata. The client forgets a broker that fails, so the last known
// address stands in.
func addressInClient(client sarama.Client, id int32) (func(context.Context) (string, error), error) {
	find := func() (string, error) {
		for _, b := range client.Brokers() {
			if b.ID() == id {
				return b.Addr(), nil
			}
		}
		return "", sarama.ErrBrokerNotFound
	}
	last, err := find()
	if err != nil {
		refreshErr := client.RefreshMetadata()
		if last, err = find(); err != nil {
			return nil, sarama.Wrap(err, refreshErr)
		}
	}
	return func(ctx context.Context) (string, error) {
		if current, err := interruptible(ctx, "the client", find, nil); err == nil {
			last = current
		}
		return last, context.Cause(ctx)
	}, nil
}

// clientRefresher has the client refresh its metadata in the background, one
// refresh at a time, merging the requests that come meanwhile.
type clientRefresher struct {
	client sarama.Client
	crew   *crew
	// after, if set, runs after each refresh.
	after func()

	mu      sync.Mutex // guards the fields below
	topics  map[string]struct{}
	all     bool
	running bool
}

func (r *clientRefresher) refreshAll() { r.refresh(nil) }

// refresh covers the given topics, or with none, all that the client follows.
func (r *clientRefresher) refresh(topics []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topics == nil {
		r.topics = map[string]struct{}{}
	}
	for _, topic := range topics {
		r.topics[topic] = struct{}{}
	}
	r.all = r.all || len(topics) == 0
	if !r.running {
		r.running = true
		r.crew.start(r.run)
	}
}

func (r *clientRefresher) run() {
	for {
		r.mu.Lock()
		topics, all := slices.Sorted(maps.Keys(r.topics)), r.all
		r.topics, r.all = nil, false
		r.running = all || len(topics) > 0
		r.mu.Unlock()

		switch {
		case all && r.client.Config().Metadata.Full:
			topics = nil
		case all:
			topics, _ = r.client.Topics() // It fails only once closed, and then so does the refresh.
		case len(topics) == 0:
			return
		}
		if err := r.client.RefreshMetadata(topics...); err != nil {
			debugf("the client could not refresh its metadata: %v", err)
		}
		if r.after != nil {
			r.after()
		}
	}
}

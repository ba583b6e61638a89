package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/retry"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

const (
	// Refreshes that follow each other without a break are spaced by delays that
	// double between these bounds, but never outlast the backoff of a retry.
	minRefreshGap = 10 * time.Millisecond
	maxRefreshGap = 100 * time.Millisecond
	// replacedAfter is how many refreshes in a row must find only a foreign
	// cluster, at a seed address, before it counts as ours.
	replacedAfter = 3
	// minSwitchGap is the shortest time between two changes of the broker that is
	// asked, since each costs a connection and a login.
	minSwitchGap = time.Second
)

// ErrNoBrokers refuses a Metadata response that leads nowhere.
var ErrNoBrokers = errors.New("saramapipe: a Metadata response lists no brokers")

// MetadataSink says which topics need leaders, and takes them.
type MetadataSink interface {
	// MarkAllStale asks for a refresh of every topic in use.
	MarkAllStale()
	// BeginRefresh returns the topics to ask about. If there are any, one of the
	// two methods below follows.
	BeginRefresh() engine.Refresh
	ApplyMetadata(Metadata)
	RefreshFailed(refresh engine.Refresh, cause error)
}

// Metadata is the outcome of one refresh.
type Metadata struct {
	Refresh engine.Refresh
	// Topics has an entry for each of Refresh.Topics.
	Topics []engine.TopicMetadata
	// Response is for [Directory.Update], which the sink calls so that addresses and
	// leaders change in one step.
	Response *kmsg.MetadataResponse
	// Replaced says that the response is from another cluster, which has taken the
	// place of ours.
	Replaced bool
}

// Refresher sends the Metadata requests that its sink asks for.
type Refresher struct {
	Config
	Sink MetadataSink
	// Wanted is notified when the sink has topics to refresh.
	Wanted syncx.Signal
	// Recovered is notified by the first success after a failure.
	Recovered syncx.Signal
	// RefreshClient passes topics on to the sarama client, and does not block.
	RefreshClient func(topics ...string)

	hedge        Hedge
	known        map[string]engine.TopicMetadata // the latest, for each topic fetched before
	failing      bool
	foreignSeeds int       // refreshes in a row that found only a foreign cluster
	periodic     bool      // the ticker, and no failure, asked for the next refresh
	switchedAt   time.Time // when it last turned to another broker
}

// Run refreshes on demand and every Metadata.RefreshFrequency, until ctx ends.
func (r *Refresher) Run(ctx context.Context) {
	// Its connections need no verifying: each response names its cluster.
	r.hedge, r.known = Hedge{conf: r.Config}, map[string]engine.TopicMetadata{}
	defer r.hedge.Close()

	var tick <-chan time.Time
	if every := r.Sarama.Metadata.RefreshFrequency; every > 0 {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		tick = ticker.C
	}
	longestGap := min(maxRefreshGap, retry.PauseLimit(r.Sarama.Producer.Retry.Backoff, r.Sarama.Producer.Retry.BackoffFunc))
	gaps := retry.NewExponential(min(minRefreshGap, longestGap), longestGap)
	for {
		if len(r.Wanted) == 0 {
			gaps.Reset()
		}
		select {
		case <-r.Wanted:
			r.refresh(ctx)
			r.periodic = false
			syncx.Sleep(ctx, gaps.Next())
		case <-tick:
			r.periodic = len(r.Wanted) == 0
			r.Sink.MarkAllStale()
		case <-ctx.Done():
			return
		}
	}
}

func (r *Refresher) refresh(ctx context.Context) {
	refresh := r.Sink.BeginRefresh()
	if len(refresh.Topics) == 0 {
		return
	}
	response, replaced, err := r.fetch(ctx, refresh)
	if ctx.Err() != nil {
		return
	}
	// The partitioners' lists come from the client, so it should see what we saw.
	// There are two exceptions. The client has just been asked about a topic that is
	// new to us. And by naming an idle topic, it could re-create a deleted one.
	if !refresh.Idle && (err != nil || slices.ContainsFunc(refresh.Topics, r.isKnown)) {
		r.RefreshClient(refresh.Topics...)
	}
	if err != nil {
		r.Log.Printf("refreshing metadata failed: %v", err)
		r.failing = true
		r.Sink.RefreshFailed(refresh, err)
		return
	}
	if r.failing {
		r.failing = false
		r.Recovered.Notify()
	}

	topics := protocol.TopicMetadata(refresh.Topics, response)
	r.Sink.ApplyMetadata(Metadata{Refresh: refresh, Topics: topics, Response: response, Replaced: replaced})
	// A broker that has lost its controller repeats what it last knew for ever. So if
	// a failure prompted this refresh and nothing has changed, ask another next time.
	if changed := r.remember(refresh.Topics, topics); !changed && !r.periodic && time.Since(r.switchedAt) >= minSwitchGap {
		r.switchedAt = time.Now()
		r.hedge.Close()
	}
}

func (r *Refresher) isKnown(topic string) bool {
	_, known := r.known[topic]
	return known
}

func (r *Refresher) remember(names []string, topics []engine.TopicMetadata) (changed bool) {
	for i, topic := range topics {
		last, known := r.known[names[i]]
		changed = changed || !known || topic.ID != last.ID || !maps.Equal(topic.Leaders, last.Leaders)
		r.known[names[i]] = topic
	}
	return changed
}

// fetch prefers any broker of our own cluster. Another cluster is taken to have
// replaced ours only if a seed leads to it and ours stays away.
func (r *Refresher) fetch(ctx context.Context, refresh engine.Refresh) (metadata *kmsg.MetadataResponse, replaced bool, err error) {
	var foreign *kmsg.MetadataResponse
	response, err := r.hedge.Do(ctx,
		func() kmsg.Request {
			request := protocol.MetadataRequest(r.Sarama, refresh.Topics)
			request.AllowAutoTopicCreation = request.AllowAutoTopicCreation && !refresh.Idle
			return request
		},
		func(address string, response kmsg.Response) error {
			metadata := response.(*kmsg.MetadataResponse)
			if len(metadata.Brokers) == 0 {
				return ErrNoBrokers
			}
			err := r.Directory.checkMember(address, metadata)
			if err != nil && r.Directory.isSeed(address) {
				foreign = metadata
			}
			return err
		})

	if err == nil || foreign == nil {
		r.foreignSeeds = 0
		metadata, _ = response.(*kmsg.MetadataResponse)
		return metadata, false, err
	}
	if r.foreignSeeds++; r.foreignSeeds < replacedAfter {
		return nil, false, err
	}
	r.foreignSeeds = 0
	r.Log.Printf("cluster %s is gone, and the seed addresses lead to %s; producing there", r.Directory.ClusterID(), *foreign.ClusterID)
	return foreign, true, nil
}

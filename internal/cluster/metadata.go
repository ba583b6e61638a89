package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
)

const (
	// Refreshes that follow each other without a break are spaced by delays that
	// double between these bounds, but never outlast the backoff of a retry.
	minRefreshGap = 10 * time.Millisecond
	maxRefreshGap = 100 * time.Millisecond
	// Each change of the broker that is asked may cost a connection and a login. While
	// nothing comes of them, they are spaced by delays that double between these bounds. So are rechecks.
	minSwitchGap = time.Second
	maxSwitchGap = 16 * time.Second
	// doubtTime is how long a broker is avoided once records have stopped waiting for news.
	doubtTime = time.Minute
)

// ErrNoBrokers refuses a Metadata response that leads nowhere.
var ErrNoBrokers = errors.New("saramapipe: a Metadata response lists no brokers")

// MetadataSink says which topics need leaders, and takes them.
type MetadataSink interface {
	// MarkAllStale asks for a refresh of every topic in use.
	MarkAllStale()
	// BeginRefresh returns the topics to ask about. If there are any, Refreshed or
	// RefreshFailed follows.
	BeginRefresh() engine.Refresh
	// Refreshed has an entry for each of the refresh's topics.
	Refreshed(refresh engine.Refresh, topics []engine.TopicMetadata)
	RefreshFailed(refresh engine.Refresh, cause error)
	// UpdateBrokers passes each response on to [Directory.Update], before its leaders are
	// used. replaced says that it is from another cluster, which has taken the place of ours.
	UpdateBrokers(response *kmsg.MetadataResponse, replaced bool)
}

// Refresher sends a producer's Metadata requests.
type Refresher struct {
	RefresherConfig
	// Reached is notified by the first success, and by the first after each failure.
	Reached syncx.Signal

	lookupWanted syncx.Signal
	mu           sync.Mutex // guards lookups
	lookups      map[string]*topicLookup

	members membership // empty without a client

	hedge      Hedge
	followsAll bool      // it keeps all of the cluster's topics, and not only those in use
	allDue     bool      // the next refresh asks for them
	reached    bool      // the latest request succeeded
	switchAt   time.Time // when it may next turn to another broker
	switchGaps retry.Exponential
	recheck    recheck
}

// RefresherConfig is the fixed settings of a [Refresher].
type RefresherConfig struct {
	Config
	Sink   MetadataSink
	Topics *topics.Store
	// Wanted is notified when the sink has topics to refresh.
	Wanted syncx.Signal
	// Retry is Metadata.Retry.
	Retry retry.Policy
	// ReadBack says that the sink wants to know whether it may read the topics that it names.
	ReadBack bool
	// Client is nil unless [Refresher.Follow] has set it.
	Client Client
}

// NewRefresher returns a Refresher that has sent nothing.
func NewRefresher(conf RefresherConfig) *Refresher {
	return &Refresher{
		RefresherConfig: conf,
		Reached:         syncx.NewSignal(),
		lookupWanted:    syncx.NewSignal(),
		lookups:         map[string]*topicLookup{},
		hedge:           Hedge{conf: conf.Config},
		switchGaps:      retry.NewExponential(minSwitchGap, maxSwitchGap),
	}
}

// Bootstrap fetches all topics, as sarama.NewClient does under Metadata.Full, and fails
// as that does. It must not run beside Run.
func (r *Refresher) Bootstrap(ctx context.Context) error {
	r.followsAll = true
	return r.withRetries(ctx, "", func() (retry.Next, error) {
		_, err := r.fetch(ctx, query{all: true, isFinal: isLoginRefused})
		return retryIfOutOfBrokers(err), err
	})
}

// Run serves [Lists], and refreshes on demand and every Metadata.RefreshFrequency, until
// ctx ends.
func (r *Refresher) Run(ctx context.Context) {
	var tick <-chan time.Time
	if every := r.Sarama.Metadata.RefreshFrequency; every > 0 {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		tick = ticker.C
	}
	longestGap := min(maxRefreshGap, retry.PauseLimit(r.Sarama.Producer.Retry.Backoff, r.Sarama.Producer.Retry.BackoffFunc))
	gaps := retry.NewExponential(min(minRefreshGap, longestGap), longestGap)
	wanted := r.Wanted // nil during a gap
	var gap <-chan time.Time
	for {
		select {
		case <-r.lookupWanted:
			r.serveLookups(ctx)
		case <-wanted:
			r.refresh(ctx, false)
			wanted, gap = nil, time.After(gaps.Next())
		case <-gap:
			if wanted = r.Wanted; len(wanted) == 0 {
				gaps.Reset()
			}
		case <-r.recheck.due:
			r.recheckLeaders(ctx)
		case <-tick:
			r.allDue = r.followsAll
			r.Sink.MarkAllStale()
			r.refresh(ctx, true)
		case <-ctx.Done():
			return
		}
	}
}

func (r *Refresher) refresh(ctx context.Context, periodic bool) {
	refresh := r.Sink.BeginRefresh()
	if len(refresh.Topics) == 0 && !r.allDue {
		return
	}
	found, err := r.fetchFor(ctx, refresh)
	if ctx.Err() != nil {
		return
	}
	if r.Client != nil {
		r.updateClient(refresh, found, err)
	}
	if err != nil {
		r.Log.Failure("refreshing metadata failed", err)
		if found.left {
			r.Sink.Refreshed(refresh, withoutLeaders(refresh.Topics, err))
		} else {
			r.Sink.RefreshFailed(refresh, err)
		}
		return
	}
	r.Sink.Refreshed(refresh, protocol.TopicMetadata(refresh.Topics, found.response, found.access))
	r.judgeBroker(found, !periodic && !refresh.Idle)
}

// judgeBroker has another broker asked next time if records wait for news and this one had
// none. A broker that has lost its controller repeats what it last knew for ever.
func (r *Refresher) judgeBroker(found fetched, awaited bool) {
	if now := time.Now(); found.changed {
		r.trustAll()
	} else if awaited && !now.Before(r.switchAt) {
		r.switchAt = now.Add(r.switchGaps.Next())
		r.hedge.avoidLatest()
	}
}

func (r *Refresher) trustAll() {
	r.switchGaps.Reset()
	r.switchAt, r.hedge.avoided = time.Time{}, nil
}

// fetchFor names the refresh's topics, unless all are due and they are among them.
func (r *Refresher) fetchFor(ctx context.Context, refresh engine.Refresh) (fetched, error) {
	if r.allDue {
		r.allDue = false
		found, err := r.fetch(ctx, query{all: true})
		if err != nil || !slices.ContainsFunc(refresh.Topics, func(name string) bool { return !found.topics[name].exists() }) {
			return found, err
		}
	}
	return r.fetch(ctx, query{names: refresh.Topics, create: !refresh.Idle, access: r.ReadBack})
}

// query is what a Metadata request asks for.
type query struct {
	all     bool
	names   []string
	create  bool // if Metadata.AllowAutoTopicCreation agrees
	access  bool // the authorised operations too
	isFinal func(error) bool
}

type fetched struct {
	response *kmsg.MetadataResponse
	topics   map[string]topic
	changed  bool     // some leader has, or is known for the first time
	access   bool     // the response has the topics' authorised operations
	moved    []string // the topics whose known leaders have changed
	left     bool     // the request failed, and the client has [Left]
}

// fetch sends one request, and passes its response on to the directory and to Topics.
func (r *Refresher) fetch(ctx context.Context, q query) (fetched, error) {
	if time.Since(r.switchAt) > doubtTime {
		r.trustAll()
	}
	view := r.look()
	response, replaced, err := r.askFollowing(ctx, q, view)
	if err != nil {
		r.reached = false
		return fetched{left: r.members.locate(view) == Left}, err
	}
	if replaced {
		r.Control.Reset()
		r.store(nil, true)
	}
	r.Sink.UpdateBrokers(response, replaced)
	if replaced {
		r.Directory.forgetUnlisted()
	}
	if r.Client != nil { // Only now, since writers who wait for this must find their connections ended.
		r.members.add(view, addressesIn(response), replaced)
	}
	found := fetched{response: response, topics: topicsIn(response), access: q.access}
	found.changed, found.moved = r.store(found.topics, q.all)
	if r.Client == nil { // The user's client sees to its own lists.
		r.recheck.onFetched(found, r.Retry.Max)
	}
	if !r.reached {
		r.reached = true
		r.Reached.Notify()
	}
	return found, nil
}

func (r *Refresher) newRequest(q query) func() kmsg.Request {
	return func() kmsg.Request {
		request := protocol.MetadataRequest(r.Sarama, q.names)
		request.AllowAutoTopicCreation = request.AllowAutoTopicCreation && q.create
		request.IncludeTopicAuthorizedOperations = q.access
		if q.all {
			request.Topics = nil
		}
		return request
	}
}

func checkBrokers(metadata *kmsg.MetadataResponse) error {
	if len(metadata.Brokers) == 0 {
		return ErrNoBrokers
	}
	return nil
}

// ask prefers any broker of our own cluster. Another cluster is taken to have
// replaced ours only if a seed leads to it and no broker of ours responds.
func (r *Refresher) ask(ctx context.Context, q query) (metadata *kmsg.MetadataResponse, replaced bool, err error) {
	var foreign *kmsg.MetadataResponse
	r.hedge.isFinal = q.isFinal
	response, err := r.hedge.Do(ctx, r.newRequest(q),
		func(address string, response kmsg.Response) error {
			metadata := response.(*kmsg.MetadataResponse)
			if err := checkBrokers(metadata); err != nil {
				return err
			}
			err := r.Directory.checkMember(address, metadata)
			if err != nil && r.Directory.isSeed(address) {
				foreign = metadata
			}
			return err
		})

	if err == nil || foreign == nil {
		metadata, _ = response.(*kmsg.MetadataResponse)
		return metadata, false, err
	}
	r.Log.Printf("cluster %s is gone, and the seed addresses lead to %s; producing there", r.Directory.ClusterID(), *foreign.ClusterID)
	return foreign, true, nil
}

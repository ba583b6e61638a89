package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/cluster/topics"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/syncx/retry"
)

// Lists gives partitioners their lists where the user supplies no sarama client. Its
// lookups retry and fail as those of a client do.
type Lists struct {
	ctx       context.Context
	refresher *Refresher
}

// NewLists returns lists whose lookups go through r, and end with ctx.
func NewLists(ctx context.Context, r *Refresher) *Lists { return &Lists{ctx: ctx, refresher: r} }

// Freshen has nothing to do, since each response is stored as it comes.
func (*Lists) Freshen(mono.Time) {}

// LookUp returns one of a topic's lists, and asks the cluster unless that is stored.
func (l *Lists) LookUp(name string, list topics.List) ([]int32, error) {
	if partitions := l.refresher.Topics.Get(name).Lists[list]; len(partitions) > 0 {
		return partitions, nil
	}
	if err := l.await(name); err != nil {
		return nil, err
	}
	if partitions := l.refresher.Topics.Get(name).Lists[list]; len(partitions) > 0 {
		return partitions, nil
	}
	return nil, sarama.ErrUnknownTopicOrPartition
}

// await looks a topic up within Metadata.Retry.
func (l *Lists) await(name string) error {
	// A longer name cannot be encoded, and the broker would hang up on the request.
	if name == "" || len(name) > math.MaxInt16 {
		return sarama.ErrInvalidTopic
	}
	return l.refresher.withRetries(l.ctx, name, func() (retry.Next, error) {
		code, err := l.refresher.lookUp(l.ctx, name)
		if err != nil || code == sarama.ErrNoError {
			return retryIfOutOfBrokers(err), err
		}
		err = errors.Join(fmt.Errorf("%s: %w", name, code))
		if mayPass(code) {
			return retry.Again, err
		}
		return retry.Stop, err
	})
}

// Recount asks once for a known topic's partitions.
func (l *Lists) Recount(name string) error {
	_, err := l.refresher.lookUp(l.ctx, name)
	return err
}

// mayPass reports whether sarama's client retries a topic's error code.
func mayPass(code sarama.KError) bool {
	return code == sarama.ErrUnknownTopicOrPartition || code == sarama.ErrLeaderNotAvailable
}

func retryIfOutOfBrokers(err error) retry.Next {
	if errors.Is(err, sarama.ErrOutOfBrokers) {
		return retry.Again
	}
	return retry.Stop
}

// withRetries runs attempt within Metadata.Retry, and begins none after Metadata.Timeout.
// name is the topic that is looked up, if it is only one.
func (r *Refresher) withRetries(ctx context.Context, name string, attempt func() (retry.Next, error)) error {
	var deadline time.Time
	if timeout := r.Sarama.Metadata.Timeout; timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	watch := r.Watch(name)
	defer watch.End()
	return r.Retry.DoUntil(ctx, deadline, attempt, func(err error) { watch.Retrying(kmsg.Metadata, err) })
}

// topicLookup is the next request for one topic's partitions.
type topicLookup struct {
	done chan struct{} // closed once the fields below are set
	code sarama.KError
	err  error
}

// lookUp has Run ask for a topic, and returns the topic's error code or the request's failure.
func (r *Refresher) lookUp(ctx context.Context, name string) (sarama.KError, error) {
	l := r.wantLookup(name)
	if syncx.Await(ctx, l.done) != nil {
		return sarama.ErrNoError, context.Cause(ctx)
	}
	return l.code, l.err
}

func (r *Refresher) wantLookup(name string) *topicLookup {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lookups[name] == nil {
		r.lookups[name] = &topicLookup{done: make(chan struct{})}
	}
	r.lookupWanted.Notify()
	return r.lookups[name]
}

// serveLookups asks for all the topics that are waited for in one request.
func (r *Refresher) serveLookups(ctx context.Context) {
	r.mu.Lock()
	lookups := r.lookups
	r.lookups = map[string]*topicLookup{}
	r.mu.Unlock()
	if len(lookups) == 0 {
		return
	}
	found, err := r.fetch(ctx, query{names: slices.Sorted(maps.Keys(lookups)), create: true, isFinal: isLoginRefused})
	awaited := false
	for name, l := range lookups {
		l.code, l.err = found.topics[name].err, err
		awaited = awaited || mayPass(l.code)
		close(l.done)
	}
	r.judgeBroker(found, awaited)
}

// isLoginRefused is sarama's test for giving up at once. A refusal that comes with the
// broker's message hides its code from that, and counts as one broker's failure.
func isLoginRefused(err error) bool {
	return errors.As(err, new(sarama.KError)) && errors.Is(err, sarama.ErrSASLAuthenticationFailed)
}

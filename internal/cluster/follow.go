package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
)

// This file keeps a producer on the cluster that the user's client is on.

// Client is the user's sarama client, from which partitioners get their lists.
type Client interface {
	// Look returns where it looks for its cluster. It blocks only briefly.
	Look() View
	// Drain waits briefly for the Produce responses that are due. It is called while the client
	// has [Left], before the connections to our cluster are given up.
	Drain()
	// Refresh has it refresh topics. It does not block.
	Refresh(topics ...string)
}

func addressesIn(metadata *kmsg.MetadataResponse) (addresses []string) {
	for _, b := range metadata.Brokers {
		addresses = append(addresses, protocol.Address(b.Host, b.Port))
	}
	return addresses
}

// Follow has all lookups go to the cluster that the client is on. It must precede them.
func (r *Refresher) Follow(client Client) {
	r.Client = client
	if view := r.look(); len(view.Brokers) > 0 {
		r.members.add(view, nil, false)
	}
}

// Locate asks once for the cluster's ID and brokers, unless the client has shown a broker: without one,
// no move can be recognised. It reports whether one is known, and must not run beside Run.
func (r *Refresher) Locate(ctx context.Context) (found bool) {
	if !r.members.isEmpty() {
		return true
	}
	_, err := r.fetch(ctx, query{})
	if err != nil {
		r.Log.Debugf("asking for the cluster's brokers failed: %v", err)
	}
	return err == nil
}

// Whereabouts judges a view of the client. Unless it has [Stayed], the next Metadata request
// finds out which cluster it is on.
func (r *Refresher) Whereabouts(view View) Whereabouts { return r.members.locate(view) }

// CatchUp follows a client that has [Left], by looking a topic up on its cluster. If that has
// replaced ours, the sink has been told when it returns. An error means that the client is
// closed, or that its cluster is out of reach.
func (r *Refresher) CatchUp(ctx context.Context, view View, topic string) error {
	for {
		// Any earlier response ends the wait, since the caller may hold up a connection that ours would take.
		added := r.members.nextAdd()
		if r.members.locate(view) != Left {
			return nil
		}
		lookup := r.wantLookup(topic)
		select {
		case <-added:
		case <-lookup.done:
			return lookup.err
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// look is an empty view without a client.
func (r *Refresher) look() (view View) {
	if r.Client != nil {
		view = r.Client.Look()
		r.Directory.SetClientSeeds(view.Addresses)
	}
	return view
}

// askFollowing asks the client's cluster, whichever that is. While the client is only
// [Renewed], any broker of ours will do if its addresses give no response.
func (r *Refresher) askFollowing(ctx context.Context, q query, view View) (_ *kmsg.MetadataResponse, replaced bool, _ error) {
	where := r.members.locate(view)
	switch {
	case view.Closed:
		r.Client.Drain()
		return nil, false, sarama.ErrClosedClient
	case where == Stayed:
		return r.ask(ctx, q)
	}
	// A connection that we have already may lead to where the address did before.
	hedge := Hedge{conf: r.Config, isFinal: q.isFinal, only: view.Addresses}
	response, err := hedge.Do(ctx, r.newRequest(q), func(_ string, response kmsg.Response) error {
		return checkBrokers(response.(*kmsg.MetadataResponse))
	})
	switch {
	case err != nil && where == Renewed:
		r.members.add(view, nil, false)
		return r.ask(ctx, q)
	case err != nil:
		r.Client.Drain()
		return nil, false, err
	}
	metadata := response.(*kmsg.MetadataResponse)
	if ours, theirs := r.Directory.ClusterID(), metadata.ClusterID; ours != "" && theirs != nil && *theirs != "" {
		replaced = *theirs != ours
	} else {
		replaced = r.members.allForeign(addressesIn(metadata))
	}
	if replaced {
		r.Log.Printf("the client has moved to another cluster, at %s; producing there", hedge.address)
		r.members.leave()
		r.Client.Drain()
	}
	return metadata, replaced, nil
}

// withoutLeaders is the metadata of topics while the client has [Left] for a cluster that gives
// none. The leaders that we know must then get no more records.
func withoutLeaders(names []string, cause error) []engine.TopicMetadata {
	none := engine.TopicMetadata{Missing: cause, Permanent: errors.Is(cause, sarama.ErrClosedClient)}
	return slices.Repeat([]engine.TopicMetadata{none}, len(names))
}

// updateClient has the client refresh the topics whose lists are not what we saw, or whose
// leaders have changed. After a failure that is all of them, since it may know of other seeds.
func (r *Refresher) updateClient(refresh engine.Refresh, found fetched, err error) {
	outdated := slices.DeleteFunc(slices.Clone(refresh.Topics), func(name string) bool {
		t := found.topics[name]
		if refresh.Idle && !t.exists() {
			return true // By naming it, the client could re-create a deleted topic.
		}
		return err == nil && !slices.Contains(found.moved, name) && (refresh.Idle || t.Lists.Equal(r.Topics.Get(name).Lists))
	})
	if len(outdated) > 0 {
		r.Client.Refresh(outdated...)
	}
}

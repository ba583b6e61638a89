package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol"
)

// ReadBack makes one of the engine's reads, and gives each of its partitions its Response.
// It sends a Fetch only for a topic that Metadata has just said it may read. queue is that of
// the read's produce connection, which carries a search.
func ReadBack(ctx context.Context, conf Config, queue *Queue, read engine.Read) {
	r := reader{Config: conf, queue: queue, read: read}
	all := make([]*engine.ReadPartition, len(read.Partitions))
	for i := range all {
		all[i] = &read.Partitions[i]
	}
	slices.SortFunc(all, func(a, b *engine.ReadPartition) int { return cmp.Compare(a.Topic, b.Topic) })
	if address, err := conf.Directory.Address(read.Broker); err != nil {
		fail(all, engine.ReadFailed, err)
	} else {
		r.run(ctx, address, all)
	}
}

type reader struct {
	Config
	queue *Queue
	read  engine.Read
}

func (r *reader) run(ctx context.Context, address string, partitions []*engine.ReadPartition) {
	if r.read.Probe {
		r.probe(ctx, address, partitions)
		return
	}
	switch partitions = r.dropRemembered(ctx, r.authorize(ctx, r.queue.ask, address, partitions)); {
	case len(partitions) == 0:
	case slices.ContainsFunc(partitions, isFirst):
		r.beginSearch(ctx, partitions)
	default:
		r.fetch(ctx, partitions)
	}
}

// probe has a connection of its own, since a broker serves nothing else on one while it sends a
// batch, and some hang up on a Fetch. The Metadata request there also shows the cluster's ID.
func (r *reader) probe(ctx context.Context, address string, partitions []*engine.ReadPartition) {
	own := r.Control.dial(address)
	defer own.Stop()
	for one := range slices.Chunk(r.authorize(ctx, own.ask, address, partitions), 1) {
		takeFetched(own.ask(ctx, protocol.FetchRequest(&r.read, one)), one)
	}
}

func isFirst(p *engine.ReadPartition) bool { return p.First }

// authorize returns the partitions that may be read.
func (r *reader) authorize(
	ctx context.Context, ask func(context.Context, kmsg.Request) reply, address string, partitions []*engine.ReadPartition,
) []*engine.ReadPartition {
	if !slices.ContainsFunc(partitions, func(p *engine.ReadPartition) bool { return p.Authorize }) {
		return partitions
	}
	var topics []string
	for _, p := range partitions {
		topics = append(topics, p.Topic)
	}
	asked := ask(ctx, protocol.AccessRequest(r.Sarama, slices.Compact(topics)))
	metadata, err := asked.response, asked.err
	if err == nil {
		err = r.Directory.checkMember(address, metadata.(*kmsg.MetadataResponse))
	}
	if err != nil {
		fail(partitions, engine.ReadFailed, err)
		return nil
	}
	return slices.DeleteFunc(partitions, func(p *engine.ReadPartition) bool {
		p.Response = protocol.Access(metadata.(*kmsg.MetadataResponse), p.Topic)
		return hasFailed(p)
	})
}

// dropRemembered returns the partitions that are to be read, of which some only if their leader
// has forgotten the producer.
func (r *reader) dropRemembered(ctx context.Context, partitions []*engine.ReadPartition) []*engine.ReadPartition {
	asked := slices.DeleteFunc(slices.Clone(partitions), func(p *engine.ReadPartition) bool { return !p.IfForgotten })
	if len(asked) == 0 {
		return partitions
	}
	var response kmsg.Response
	request, err := protocol.ProducersRequest(r.Sarama, asked)
	if err == nil {
		response, err = r.queue.Do(ctx, request)
	}
	switch {
	case isUnlisted(err):
		fail(asked, engine.ReadInconclusive, err)
	case err != nil:
		fail(asked, engine.ReadFailed, err)
	default:
		for i, verdict := range protocol.Forgotten(response.(*kmsg.DescribeProducersResponse), asked) {
			asked[i].Response = verdict
		}
	}
	return slices.DeleteFunc(partitions, hasFailed)
}

func hasFailed(p *engine.ReadPartition) bool { return p.Response.Failure != engine.ReadSucceeded }

// beginSearch asks for the end of the log in the same round trip as the first Fetch.
// It can do without the response.
func (r *reader) beginSearch(ctx context.Context, partitions []*engine.ReadPartition) {
	ends := make([]int64, len(partitions))
	var beside sync.WaitGroup
	beside.Go(func() {
		if response, err := r.queue.Do(ctx, protocol.LogEndRequest(partitions)); err == nil {
			ends = protocol.LogEnds(response.(*kmsg.ListOffsetsResponse), partitions)
		}
	})
	strict := r.fetch(ctx, partitions).HasStrictWatermark() || !r.Sarama.ApiVersionsRequest && r.Sarama.Version.IsAtLeast(sarama.V3_7_0_0)
	beside.Wait()
	for i, p := range partitions {
		p.Response.LogEnd, p.Response.Durable = ends[i], strict
	}
}

// fetch returns what the broker supports.
func (r *reader) fetch(ctx context.Context, partitions []*engine.ReadPartition) protocol.Versions {
	fetched := r.queue.ask(ctx, protocol.FetchRequest(&r.read, partitions))
	takeFetched(fetched, partitions)
	return fetched.versions
}

func takeFetched(fetched reply, partitions []*engine.ReadPartition) {
	switch err := fetched.err; {
	case isUnlisted(err):
		fail(partitions, engine.ReadRefused, err)
	case err != nil && !fetched.written:
		fail(partitions, engine.ReadFailed, err)
	case err != nil:
		fail(partitions, engine.ReadUnanswered, err)
	default:
		for i, found := range protocol.Fetched(fetched.response.(*kmsg.FetchResponse), partitions) {
			partitions[i].Response = found
		}
	}
}

func fail(partitions []*engine.ReadPartition, failure engine.ReadFailure, cause error) {
	for _, p := range partitions {
		p.Response = engine.ReadResponse{Failure: failure, Err: cause}
	}
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const (
	partitionsPerElection = 4
	// shortExpiry has a broker forget a producer sooner than that gives up on a request.
	shortExpiry = time.Second
)

// saboteur inflicts faults, and repairs each before its track goes on.
type saboteur struct {
	cluster   *kafkatest.Cluster
	tracks    []track
	topics    []topic
	workloads []*workload
}

// run returns once progress has seen enough and the cluster is whole again.
func (s saboteur) run(ctx context.Context, seed uint64, progress *progress) error {
	errs := make([]error, len(s.tracks))
	var running sync.WaitGroup
	for i, track := range s.tracks {
		running.Go(func() {
			defer progress.finish() // an error here ends the other tracks too
			errs[i] = s.runTrack(ctx, track, rand.New(rand.NewPCG(seed, uint64(i))), progress)
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

func (s saboteur) runTrack(ctx context.Context, track track, random *rand.Rand, progress *progress) error {
	for f := range track.faults(random) {
		if !wait(progress.enough, f.gap) {
			break
		}
		began := time.Now()
		detail, err := s.inflict(ctx, f)
		if err != nil {
			return fmt.Errorf("%s %s: %w", f.kind, detail, err)
		}
		progress.inflicted(f.kind, detail, began)
	}
	return nil
}

func (s saboteur) inflict(ctx context.Context, f fault) (detail string, err error) {
	switch f.kind {
	case cut, silence:
		return s.breakConnections(ctx, f), nil
	case election:
		return s.moveLeaders(ctx, f)
	case lag:
		return s.lagFollower(ctx, f)
	case expiry:
		return s.expireProducers(ctx, f)
	default:
		return s.breakNode(ctx, f)
	}
}

// breakConnections hits one of the nodes that the client is connected to, or all.
func (s saboteur) breakConnections(ctx context.Context, f fault) string {
	var victims []*kafkatest.Node
	for _, node := range s.cluster.Nodes() {
		if slices.ContainsFunc(s.workloads, func(w *workload) bool { return w.link.Stats(node.LoginAddr()).Open > 0 }) {
			victims = append(victims, node)
		}
	}
	detail, addrs := "all nodes", s.cluster.LoginAddrs()
	if i := f.target % (len(victims) + 1); i < len(victims) {
		detail, addrs = fmt.Sprint("node ", victims[i].ID), []string{victims[i].LoginAddr()}
	}
	if f.kind == cut {
		for _, w := range s.workloads {
			w.link.Cut(addrs...)
		}
		return detail
	}
	for _, w := range s.workloads {
		defer w.link.Silence(addrs...)()
	}
	wait(ctx, f.length)
	return fmt.Sprintf("%s for %v", detail, f.length)
}

// expireProducers begins by losing the responses on every connection, so that the brokers
// forget producers that have stored batches to resend.
func (s saboteur) expireProducers(ctx context.Context, f fault) (string, error) {
	for _, w := range s.workloads {
		defer w.books.ledger.BeginExpiry()()
	}
	if err := s.cluster.SetProducerExpiry(ctx, shortExpiry); err != nil {
		return "", err
	}
	for _, w := range s.workloads {
		w.link.Silence()() // The open connections stay dead.
	}
	wait(ctx, f.length)
	return fmt.Sprintf("after %v, for %v", shortExpiry, f.length), s.cluster.SetProducerExpiry(ctx, kafkatest.DefaultProducerExpiry)
}

// lagFollower also hands the follower some partitions, whose leaders then lose the batches
// that it lacks. If it drops out of sync first, that waits until it has caught up.
func (s saboteur) lagFollower(ctx context.Context, f fault) (string, error) {
	nodes := s.cluster.Nodes()
	follower := nodes[f.target%len(nodes)].ID
	catchUp, err := s.cluster.Lag(follower)
	if err != nil {
		return "", err
	}
	var lagging sync.WaitGroup
	lagging.Go(func() {
		wait(ctx, f.length)
		catchUp()
	})
	wait(ctx, f.length/4)
	moves, err := s.handOver(ctx, f, func(int32) int32 { return follower })
	lagging.Wait()
	return fmt.Sprintf("node %d for %v; %s", follower, f.length, moves), cmp.Or(err, s.waitInSync(ctx))
}

// moveLeaders hands some partitions to the node after their leader.
func (s saboteur) moveLeaders(ctx context.Context, f fault) (string, error) {
	moves, err := s.handOver(ctx, f, func(leader int32) int32 { return leader%int32(len(s.cluster.Nodes())) + 1 })
	return moves, cmp.Or(err, s.waitInSync(ctx))
}

func (s saboteur) handOver(ctx context.Context, f fault, successor func(leader int32) int32) (string, error) {
	var moves []string
	for _, topic := range s.topics {
		for i := range min(partitionsPerElection, topic.partitions) {
			partition := int32((f.target + i) % topic.partitions)
			leader, err := s.cluster.Leader(ctx, topic.name, partition)
			if err != nil {
				return "", err
			}
			next := successor(leader.ID)
			if err := s.cluster.MoveLeader(ctx, topic.name, partition, next); err != nil {
				return "", err
			}
			moves = append(moves, fmt.Sprintf("%d to node %d", partition, next))
		}
	}
	return "partitions " + strings.Join(moves, ", "), nil
}

func (s saboteur) waitInSync(ctx context.Context) error {
	for _, topic := range s.topics {
		if err := s.cluster.WaitInSync(ctx, topic.name); err != nil {
			return err
		}
	}
	return nil
}

// breakNode picks a leader, since the client would hardly notice a follower.
func (s saboteur) breakNode(ctx context.Context, f fault) (string, error) {
	leader, err := s.cluster.Leader(ctx, s.topics[0].name, int32(f.target%s.topics[0].partitions))
	if err != nil {
		return "", err
	}
	node, detail := s.cluster.Node(leader.ID), fmt.Sprint("node ", leader.ID)

	down, up := node.Kill, func() error { return node.Start(ctx) }
	switch f.kind {
	case restart:
		down = func() error { return node.Stop(ctx) }
	case pause:
		detail += fmt.Sprint(" for ", f.length)
		down, up = node.Pause, func() error {
			wait(ctx, f.length)
			return node.Resume()
		}
	default:
	}
	if err := down(); err != nil {
		return detail, err
	}
	if err := up(); err != nil {
		return detail, err
	}
	return detail, s.waitInSync(ctx)
}

// wait reports whether the whole time passed before ctx ended.
func wait(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

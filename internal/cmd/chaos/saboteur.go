package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

const partitionsPerElection = 4

// saboteur inflicts faults, and repairs each before its track goes on.
type saboteur struct {
	cluster   *kafkatest.Cluster
	workloads []*workload
}

// run returns once progress has seen enough and the cluster is whole again.
func (s saboteur) run(ctx context.Context, seed uint64, progress *progress) error {
	errs := make([]error, len(tracks))
	var running sync.WaitGroup
	for i, track := range tracks {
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
	default:
		return s.breakNode(ctx, f)
	}
}

// breakConnections hits one of the nodes that the client is connected to, or all.
func (s saboteur) breakConnections(ctx context.Context, f fault) string {
	var victims []*kafkatest.Node
	for _, node := range s.cluster.Nodes() {
		if slices.ContainsFunc(s.workloads, func(w *workload) bool { return w.link.Stats(node.Addr).Open > 0 }) {
			victims = append(victims, node)
		}
	}
	detail, addrs := "all nodes", s.cluster.Addrs()
	if i := f.target % (len(victims) + 1); i < len(victims) {
		detail, addrs = fmt.Sprint("node ", victims[i].ID), []string{victims[i].Addr}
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

// moveLeaders hands some partitions to the node after their leader.
func (s saboteur) moveLeaders(ctx context.Context, f fault) (string, error) {
	var moves []string
	for _, w := range s.workloads {
		for i := range min(partitionsPerElection, w.partitions) {
			partition := int32((f.target + i) % w.partitions)
			leader, err := s.cluster.Leader(ctx, w.topic, partition)
			if err != nil {
				return "", err
			}
			next := leader.ID%int32(len(s.cluster.Nodes())) + 1
			if err := s.cluster.MoveLeader(ctx, w.topic, partition, next); err != nil {
				return "", err
			}
			moves = append(moves, fmt.Sprintf("%d to node %d", partition, next))
		}
	}
	return "partitions " + strings.Join(moves, ", "), s.waitInSync(ctx)
}

func (s saboteur) waitInSync(ctx context.Context) error {
	for _, w := range s.workloads {
		if err := s.cluster.WaitInSync(ctx, w.topic); err != nil {
			return err
		}
	}
	return nil
}

// breakNode picks a leader, since the client would hardly notice a follower.
func (s saboteur) breakNode(ctx context.Context, f fault) (string, error) {
	leader, err := s.cluster.Leader(ctx, s.workloads[0].topic, int32(f.target%partitions))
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

package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const roundTrip = 70 * time.Millisecond

// stream makes 4,000 records a second.
func stream(client string) job {
	return job{
		name: "stream", partitions: 12, pace: pace{burstRate: 500, burstSize: 8, recordSize: 100},
		newLink:   func() *faultnet.Link { return faultnet.New(roundTrip) },
		newClient: clients[client],
	}
}

// brokerProperties make the cluster notice a fault, and recover, in seconds.
var brokerProperties = map[string]string{
	"broker.session.timeout.ms":    "3000",
	"broker.heartbeat.interval.ms": "500",
	"replica.lag.time.max.ms":      "3000",
	"replica.fetch.backoff.ms":     "200",
	// A killed node rereads its log from the last checkpointed segment.
	"log.segment.bytes":                       "4194304",
	"log.flush.offset.checkpoint.interval.ms": "2000",
}

func run(ctx context.Context, s settings) (_ result, err error) {
	cluster, err := kafkatest.StartReal(ctx, kafkatest.RealOptions{
		Version: s.kafkaVersion, Nodes: 3, Properties: brokerProperties,
		Users: users(), RelayReplication: true, ExpireProducers: true,
	})
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()

	jobs := []job{stream(s.client)}
	if s.client == "saramapipe" {
		jobs = append(jobs, bulk)
	}
	sabotage := saboteur{cluster: cluster, tracks: tracksFor(cluster.CanExpireProducers())}
	for _, j := range jobs {
		topic, err := j.createTopic(ctx, cluster)
		if err != nil {
			return result{}, err
		}
		sabotage.topics = append(sabotage.topics, topic)
		for _, p := range principals {
			w, err := startWorkload(ctx, cluster, j, topic.name, p)
			if err != nil {
				return result{}, err
			}
			defer w.close()
			sabotage.workloads = append(sabotage.workloads, w)
		}
	}

	progress := newProgress(s.records, s.faults, len(kindsOf(sabotage.tracks)))
	if err := feedUnderFaults(ctx, sabotage, s.seed, progress); err != nil {
		return result{}, err
	}
	r := result{faults: progress.faultCounts(), elapsed: progress.elapsed()}
	r.producers, err = auditAll(ctx, cluster, sabotage.workloads)
	return r, err
}

func feedUnderFaults(ctx context.Context, sabotage saboteur, seed uint64, progress *progress) error {
	calm := make(chan struct{})
	var feeding sync.WaitGroup
	feed := func(uploads bool) {
		for _, w := range sabotage.workloads {
			if w.uploads == uploads {
				feeding.Go(func() {
					defer progress.finish()
					w.err = w.feed(ctx, progress.sent, calm)
				})
			}
		}
	}
	// Backlogs go first, so that they measure their link while the brokers are idle.
	feed(true)
	awaitUploads(progress.enough, sabotage.workloads)
	feed(false)
	err := sabotage.run(ctx, seed, progress)
	close(calm)
	feeding.Wait()
	return errors.Join(err, ctx.Err())
}

// auditAll comes before any abort, which would answer what is stuck.
func auditAll(ctx context.Context, cluster *kafkatest.Cluster, workloads []*workload) ([]producerResult, error) {
	var draining sync.WaitGroup
	for _, w := range workloads {
		draining.Go(func() { w.drain(ctx) })
	}
	draining.Wait()
	var results []producerResult
	for _, w := range workloads {
		r, err := w.audit(ctx, cluster)
		if err != nil {
			return nil, err
		}
		results = append(results, r)
	}
	return results, nil
}

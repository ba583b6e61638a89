package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/faultnet"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

const (
	roundTrip  = 70 * time.Millisecond
	partitions = 12
)

// streamPace makes 7,500 records a second.
var streamPace = pace{burstRate: 500, burstSize: 15, recordSize: 100}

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
	cluster, err := kafkatest.StartReal(ctx, kafkatest.RealOptions{Version: s.kafkaVersion, Nodes: 3, Properties: brokerProperties})
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, cluster.Close()) }()
	stream, err := startStream(ctx, cluster, s.client)
	if err != nil {
		return result{}, err
	}
	defer stream.close()
	workloads := []*workload{stream}
	var bulk *workload
	var bulkStats func() saramapipe.Stats
	if s.client == "saramapipe" {
		if bulk, bulkStats, err = startBulk(ctx, cluster); err != nil {
			return result{}, err
		}
		defer bulk.close()
		workloads = append(workloads, bulk)
	}

	progress, calm := newProgress(s.records, s.faults), make(chan struct{})
	var feeding sync.WaitGroup
	feed := func(w *workload, sent func(int)) {
		feeding.Go(func() {
			defer progress.finish()
			w.err = w.feed(ctx, sent, calm)
		})
	}
	if feed(stream, progress.sent); bulk != nil {
		feed(bulk, func(int) {})
		awaitUploads(progress.enough, bulkStats)
	}
	faultErr := saboteur{cluster, workloads}.run(ctx, s.seed, progress)
	close(calm)
	feeding.Wait()
	if err := errors.Join(faultErr, ctx.Err()); err != nil {
		return result{}, err
	}

	r := result{faults: progress.faultCounts(), elapsed: progress.elapsed()}
	if r.audit, err = stream.audit(ctx, cluster.Addrs()); err != nil {
		return result{}, err
	}
	r.failures, r.link, r.clientErr = stream.books.failureCounts(), stream.link.Stats(), stream.err
	if bulk != nil {
		report, err := bulk.audit(ctx, cluster.Addrs())
		if err != nil {
			return result{}, err
		}
		stats := bulkStats()
		r.bulk, r.clientErr = &bulkResult{report, stats.UploadsReleased, stats.UploadsTakenBack}, errors.Join(r.clientErr, bulk.err)
	}
	return r, nil
}

func startStream(ctx context.Context, cluster *kafkatest.Cluster, client string) (*workload, error) {
	w, err := newWorkload(ctx, cluster, faultnet.New(roundTrip), partitions, streamPace)
	if err != nil {
		return nil, err
	}
	if w.producer, err = clients[client](cluster.Addrs(), w.link, w.books); err != nil {
		w.link.Close()
		return nil, fmt.Errorf("create the %s client: %w", client, err)
	}
	return w, nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/faultnet"
	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

// A second producer offers one partition more than twice what its TCP window carries, so
// that the faults also meet batches that are uploaded early.
const (
	bulkWindow     = 24 << 10 // 350 KB/s
	bulkBatchBytes = 6 * bulkWindow
	// bulkTimeout lets spares be tried: their batches have to fit into half of it.
	bulkTimeout = 8 * time.Second
)

var bulkPace = pace{burstRate: 50, burstSize: 4, recordSize: 4000}

// bulkResult is what became of that producer's records and uploads.
type bulkResult struct {
	audit               audit.Report
	released, takenBack int64
}

func (r *bulkResult) err() error {
	var tooFew error
	if r.released == 0 || r.takenBack == 0 {
		tooFew = fmt.Errorf("%d uploads were released and %d taken back, too few to show anything", r.released, r.takenBack)
	}
	if err := errors.Join(auditErr(r.audit), tooFew); err != nil {
		return fmt.Errorf("bulk: %w", err)
	}
	return nil
}

// startBulk also returns the producer's Stats. Its link passes bytes on as they come, so it
// is the broker that holds an unfinished request.
func startBulk(ctx context.Context, cluster *kafkatest.Cluster) (*workload, func() saramapipe.Stats, error) {
	link := faultnet.NewStreaming(faultnet.Conditions{RoundTrip: roundTrip, Window: bulkWindow})
	w, err := newWorkload(ctx, cluster, link, 1, bulkPace)
	if err != nil {
		return nil, nil, err
	}
	cfg := saramaConfig(link)
	cfg.Producer.MaxMessageBytes = bulkBatchBytes
	pipe := saramapipe.Config{EarlyUploads: true, RequestTimeout: bulkTimeout, MaxBufferedBytes: 32 * bulkBatchBytes}
	producer, err := pipe.NewProducer(cluster.Addrs(), cfg)
	if err != nil {
		link.Close()
		return nil, nil, fmt.Errorf("create the bulk producer: %w", err)
	}
	w.producer = pipeClient{producer, w.books}
	return w, producer.Stats, nil
}

// awaitUploads holds the faults back until there are uploads for them to meet.
func awaitUploads(ctx context.Context, stats func() saramapipe.Stats) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for stats().UploadsReleased == 0 && wait(ctx, roundTrip) { //nolint:revive // The condition is the work.
	}
}

package main

import (
	"context"
	"time"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// A bulk producer offers one partition more than twice what its TCP window carries, so
// that the faults also meet batches that are uploaded early.
const (
	bulkWindow     = 24 << 10 // 350 KB/s
	bulkBatchBytes = 6 * bulkWindow
	// bulkRecordBytes makes every request large. The producer would take a small one's time for
	// the link's round trip, and on a cold broker see no need for uploads.
	bulkRecordBytes = flow.LargeBatchBytes + 1000
	// bulkTimeout lets spares be tried: their batches have to fit into half of it.
	bulkTimeout = 8 * time.Second
)

// Its link passes bytes on as they come, so it is the broker that holds an unfinished request.
var bulk = job{
	name: "bulk", partitions: 1, pace: pace{burstRate: 48, burstSize: 1, recordSize: bulkRecordBytes},
	newLink: func() *faultnet.Link {
		return faultnet.NewStreaming(faultnet.Conditions{RoundTrip: roundTrip, Window: bulkWindow})
	},
	newClient: newBulkClient,
	uploads:   true,
}

func newBulkClient(a access, books *books) (client, error) {
	cfg := saramaConfig(a)
	cfg.Producer.MaxMessageBytes = bulkBatchBytes
	pipe := saramapipe.Config{EarlyUploads: true, RequestTimeout: bulkTimeout, MaxBufferedBytes: 32 * bulkBatchBytes}
	producer, err := pipe.NewProducer(a.brokers, cfg)
	return pipeClient{producer, books}, err
}

// awaitUploads holds the faults back until there are uploads for them to meet.
func awaitUploads(ctx context.Context, workloads []*workload) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for _, w := range workloads {
		for w.uploads && w.stats().UploadsReleased == 0 && wait(ctx, roundTrip) { //nolint:revive // The condition is the work.
		}
	}
}

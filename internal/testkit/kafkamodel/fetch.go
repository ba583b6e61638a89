package kafkamodel

// Fetched is a broker's response to a consumer, for one partition.
type Fetched struct {
	Code          Code
	Entries       []Entry
	HighWatermark int64
	// LogEnd is what ListOffsets says beside it.
	LogEnd int64
}

// Fetch returns up to limit batches from the one that holds offset, as far as the high watermark.
func (t *Topic) Fetch(broker, partition int32, offset int64, limit int) Fetched {
	log := t.Partitions[partition].logAt(broker)
	switch {
	case log == nil:
		return Fetched{Code: NotLeaderOrFollower}
	case offset > log.end():
		return Fetched{Code: OffsetOutOfRange}
	}
	fetched := Fetched{HighWatermark: max(log.committed, log.exposed), LogEnd: log.end()}
	for _, entry := range log.entries {
		if entry.End() <= offset || entry.End() > fetched.HighWatermark || len(fetched.Entries) == limit {
			continue
		}
		if t.Personality.RebuildsBatches {
			entry.Producer, entry.Epoch, entry.Sequence = NoProducer, -1, -1
		}
		fetched.Entries = append(fetched.Entries, entry)
	}
	return fetched
}

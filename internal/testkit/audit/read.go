package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// stallTimeout ends a read that makes no progress.
const stallTimeout = time.Minute

// Verify reads back every topic in the ledger and checks it. The error is about
// the reading; the verdict is the report's Err.
func (l *Ledger) Verify(ctx context.Context, brokers []string, options Options, client ...kgo.Opt) (Report, error) {
	var readErr error
	topics := l.Topics()
	report := l.Check(func(yield func(Stored) bool) {
		for _, topic := range topics {
			log := Read(ctx, brokers, topic, client...)
			if options.Limits != AnyFailure {
				log = readWithBatches(ctx, brokers, topic, client)
			}
			for stored, err := range log {
				if readErr = err; err != nil || !yield(stored) {
					return
				}
			}
		}
	}, options)
	if readErr != nil {
		return Report{}, readErr
	}
	return report, nil
}

// Read yields a topic's records, up to the high watermarks at the time of the
// call. An error ends the sequence. The client options are for TLS, SASL and
// the isolation level.
func Read(ctx context.Context, brokers []string, topic string, client ...kgo.Opt) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		err := read(ctx, brokers, topic, client, func(stored Stored) bool { return yield(stored, nil) })
		if err != nil {
			yield(Stored{}, fmt.Errorf("read %s back: %w", topic, err))
		}
	}
}

// readWithBatches is Read with each record's batch, for a log that has stopped growing.
func readWithBatches(ctx context.Context, brokers []string, topic string, client []kgo.Opt) iter.Seq2[Stored, error] {
	return func(yield func(Stored, error) bool) {
		batches, err := ReadBatches(ctx, brokers, topic, client...)
		if err != nil {
			yield(Stored{}, err)
			return
		}
		for stored, err := range Read(ctx, brokers, topic, client...) {
			if err == nil {
				stored.Batch, err = BatchAt(batches[stored.Partition], stored.Offset)
			}
			if !yield(stored, err) || err != nil {
				return
			}
		}
	}
}

func read(ctx context.Context, brokers []string, topic string, options []kgo.Opt, yield func(Stored) bool) error {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.KeepControlRecords(), // a log may end in a transaction marker
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.MetadataMinAge(100 * time.Millisecond),
	}, options...)...)
	if err != nil {
		return err
	}
	defer client.Close()

	ends, err := nonEmptyEnds(ctx, kadm.NewClient(client), topic)
	if err != nil {
		return err
	}
	starts := map[int32]kgo.Offset{}
	for partition := range ends {
		starts[partition] = kgo.NewOffset().AtStart()
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts})

	for len(ends) > 0 {
		pollCtx, cancel := context.WithTimeout(ctx, stallTimeout)
		fetches := client.PollFetches(pollCtx)
		cancel()
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %d partitions unfinished: %w", len(ends), err)
		}
		for record := range fetches.RecordsAll() {
			end, unfinished := ends[record.Partition]
			if !unfinished {
				continue
			}
			if record.Offset < end && !record.Attrs.IsControl() && !yield(storedFrom(record)) {
				return nil
			}
			if record.Offset >= end-1 {
				delete(ends, record.Partition)
			}
		}
	}
	return nil
}

// nonEmptyEnds returns the end offset of each partition that holds records.
func nonEmptyEnds(ctx context.Context, admin *kadm.Client, topic string) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for {
		starts, startErr := admin.ListStartOffsets(ctx, topic)
		ends, endErr := admin.ListEndOffsets(ctx, topic)
		err := cmp.Or(startErr, endErr, starts.Error(), ends.Error())
		if err == nil {
			nonEmpty := map[int32]int64{}
			for partition, end := range ends[topic] {
				if end.Offset > starts[topic][partition].Offset {
					nonEmpty[partition] = end.Offset
				}
			}
			return nonEmpty, nil
		}
		// A new leader withholds offsets until its followers have caught up.
		if !kerr.IsRetriable(err) || errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func storedFrom(record *kgo.Record) Stored {
	stored := Stored{
		Record:    Record{Topic: record.Topic, Key: record.Key, Value: record.Value},
		Partition: record.Partition,
		Offset:    record.Offset,
	}
	const createTime = 0
	if record.Attrs.TimestampType() == createTime {
		stored.Timestamp = record.Timestamp
	}
	for _, header := range record.Headers {
		stored.Headers = append(stored.Headers, Header(header))
	}
	return stored
}

package engine_test

import (
	"slices"

	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// logged is one appearance of a record in a log.
type logged struct {
	*record
	offset    int64
	committed bool // a read-committed consumer sees it
}

// auditLogs compares a stream's results with what a consumer would read, once the run has ended.
func (w *world) auditLogs(s *stream) {
	found := make([]bool, len(s.records))
	written := make([]bool, len(s.records)) // so far
	for _, incarnation := range s.topic.incarnations {
		log := s.read(incarnation.Partitions[s.index].Log)
		w.tracef("log of %v: %v", s, log)
		w.auditOrder(log)
		w.auditPrefix(log, written)
		for _, r := range log {
			switch {
			case r.result == nil:
			case r.transaction != nil && r.committed && !r.transaction.committed && !w.mayJoinAnotherTransaction(r.record):
				w.violatef("%v was aborted, but is committed at offset %d", r, r.offset)
			case r.result.err == nil:
				readable := r.committed || !r.transaction.committed
				found[r.ID] = found[r.ID] || readable && (r.result.offset == r.offset || r.result.offset < 0)
			case !r.result.maybeWritten && incarnation == s.topic.live:
				w.violatef("%v was reported as not written, but is at offset %d", r, r.offset)
			}
		}
	}
	for _, r := range s.records {
		if r.result != nil && r.result.err == nil && !found[r.ID] && !w.mayBeMissing(r) {
			w.violatef("%v succeeded at offset %d, but is not there", r, r.result.offset)
		}
	}
}

// read returns the stream's own records.
func (s *stream) read(log *kafkamodel.Log) (records []logged) {
	for i, entry := range log.Entries() {
		for j, r := range entry.Records {
			if r.ID != foreignRecord {
				records = append(records, logged{s.records[r.ID], entry.Offset + int64(j), log.ReadsAsCommitted(i)})
			}
		}
	}
	return records
}

// auditOrder holds a record's first appearance to the order of submission.
func (w *world) auditOrder(log []logged) {
	var latest *record
	for i, r := range log {
		switch {
		case r.result == nil:
		case latest == nil || r.ID > latest.ID:
			latest = r.record
		case slices.ContainsFunc(log[:i], func(earlier logged) bool { return earlier.record == r.record }):
			if !w.mayBeDuplicated(r.record) {
				w.violatef("%v is duplicated at offset %d", r, r.offset)
			}
		case !w.mayBeOvertaken(r.record, latest):
			w.violatef("%v is at offset %d, after %v", r, r.offset, latest)
		}
	}
}

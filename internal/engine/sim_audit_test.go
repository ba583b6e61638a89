package engine_test

import "slices"

// auditLogs compares a stream's results with what a consumer would read, once the run has come to rest.
func (w *world) auditLogs(s *stream) {
	found := make([]bool, len(s.records))
	for _, incarnation := range s.topic.incarnations {
		var log []*record // nil for the second writer's
		for _, entry := range incarnation.Partitions[s.index].Log.Entries() {
			for _, r := range entry.Records {
				if r.ID == foreignRecord {
					log = append(log, nil)
				} else {
					log = append(log, s.records[r.ID])
				}
			}
		}
		w.tracef("log of %v: %v", s, log)
		w.auditOrder(log)
		for offset, r := range log {
			switch {
			case r == nil || r.result == nil:
			case r.result.err == nil:
				found[r.ID] = found[r.ID] || r.result.offset == int64(offset) || r.result.offset < 0
			case !r.result.maybeWritten && incarnation == s.topic.live && !w.mayBeMisjudged(r):
				w.violatef("%v was reported as not written, but is at offset %d", r, offset)
			}
		}
	}
	for _, r := range s.records {
		if r.result != nil && r.result.err == nil && !found[r.ID] && !w.mayBeMissing(r) {
			w.violatef("%v succeeded at offset %d, but is not there", r, r.result.offset)
		}
	}
}

// auditOrder holds a record's first appearance to the order of submission.
func (w *world) auditOrder(log []*record) {
	var latest *record
	for offset, r := range log {
		switch {
		case r == nil || r.result == nil:
		case latest == nil || r.ID > latest.ID:
			latest = r
		case slices.Contains(log[:offset], r):
			if !w.mayBeDuplicated(r) {
				w.violatef("%v is duplicated at offset %d", r, offset)
			}
		case !w.mayBeOvertaken(r, latest):
			w.violatef("%v is at offset %d, after %v", r, offset, latest)
		}
	}
}

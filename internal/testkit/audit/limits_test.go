package audit_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

// checkBatches audits ten batches of two records. The log has those that stored lists, and
// one that is listed as 100 more is there under the next epoch.
func checkBatches(limits audit.Limits, stored, failed []int, expiry bool, spoil func(*audit.Result)) audit.Report {
	const batches, size, renumbered = 10, 2, 100
	ledger := audit.NewLedger()
	var records []audit.Record
	for range batches * size {
		_, header := ledger.Submit(0, audit.Record{})
		records = append(records, audit.Record{Headers: []audit.Header{header}})
	}
	if expiry {
		ledger.BeginExpiry()()
	}
	var log []audit.Stored
	offsets := map[int]int64{}
	for _, number := range stored {
		batch := audit.Batch{Offset: int64(len(log)), Count: size, ProducerID: 7, Sequence: int32(number * size)}
		if number >= renumbered {
			number, batch.Epoch, batch.Sequence = number-renumbered, 1, 0
		}
		for id := number * size; id < (number+1)*size; id++ {
			offsets[id] = int64(len(log))
			log = append(log, audit.Stored{Record: records[id], Offset: offsets[id], Batch: batch})
		}
	}
	for id := range records {
		result := audit.Result{Outcome: audit.Written, Offset: offsets[id]}
		if slices.Contains(failed, id/size) {
			result = audit.Result{Outcome: audit.Unknown}
		}
		if spoil != nil {
			spoil(&result)
		}
		ledger.Resolve(audit.ID(id), result)
	}
	return ledger.Check(slices.Values(log), audit.Options{Limits: limits})
}

func TestLimitsAllowOnlyWhatTheLogExplains(t *testing.T) {
	whole, gapAt6 := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, []int{0, 1, 2, 3, 4, 5, 7, 8, 9}
	then := func(more ...int) []int { return slices.Concat(whole, more) }
	for name, test := range map[string]struct {
		stored, failed []int
		expiry         bool
		spoil          func(*audit.Result)
		with, without  bool // whether it passes with read-back, and without
	}{
		"no fault":                    {stored: whole, with: true, without: true},
		"a failure without a gap":     {stored: whole, failed: []int{6}},
		"a failure at the end":        {stored: whole[:9], failed: []int{9}},
		"a failure in a gap":          {stored: gapAt6, failed: []int{6}, with: true, without: true},
		"a gap at the start":          {stored: whole[1:], failed: []int{0}, with: true, without: true},
		"a success in a gap":          {stored: gapAt6},
		"a failure after a gap":       {stored: gapAt6, failed: []int{6, 7}},
		"four batches before a gap":   {stored: gapAt6, failed: []int{2, 3, 4, 5, 6}, without: true},
		"five batches before a gap":   {stored: gapAt6, failed: []int{1, 6}},
		"four batches in an expiry":   {stored: whole, failed: []int{3, 4, 5, 6}, expiry: true, without: true},
		"five batches in an expiry":   {stored: whole, failed: []int{2, 3, 4, 5, 6}, expiry: true},
		"the last batch in an expiry": {stored: whole, failed: []int{9}, expiry: true},
		"a gap that resends fill":     {stored: slices.Concat(gapAt6, whole[5:]), without: true},
		"a gap that is filled last":   {stored: slices.Concat(gapAt6, whole[6:7])},
		"five batches again":          {stored: then(5, 6, 7, 8, 9), without: true},
		"a sixth batch again":         {stored: then(5, 6, 7, 8, 9, 4)},
		"again under another epoch":   {stored: then(109)},
		"another partition's gap":     {stored: gapAt6, failed: []int{6}, spoil: failElsewhere},
		"not written, but in the log": {stored: gapAt6, failed: []int{5, 6}, spoil: denyWriting},
		"successes without an offset": {stored: whole, spoil: func(r *audit.Result) { r.Offset = audit.UnknownOffset }},
	} {
		t.Run(name, func(t *testing.T) {
			for limits, passes := range map[audit.Limits]bool{audit.WithReadBack: test.with, audit.WithoutReadBack: test.without} {
				err := checkBatches(limits, test.stored, test.failed, test.expiry, test.spoil).Err()
				assert.Equal(t, passes, err == nil, "under limits %d: %v", limits, err)
			}
		})
	}
}

func failElsewhere(r *audit.Result) {
	if r.Outcome == audit.Unknown {
		r.Partition++
	}
}

func denyWriting(r *audit.Result) {
	if r.Outcome == audit.Unknown {
		r.Outcome = audit.NotWritten
	}
}

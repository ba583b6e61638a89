package audit_test

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
)

// run is a faultless run of three records, for a test to spoil.
type run struct {
	ledger  *audit.Ledger
	log     []audit.Stored
	results map[audit.ID]audit.Result
}

func newRun() *run {
	r := &run{ledger: audit.NewLedger(), results: map[audit.ID]audit.Result{}}
	for range 3 {
		r.write(0)
	}
	return r
}

func (r *run) write(sender audit.Sender) {
	record := audit.Record{
		Topic: "events", Value: []byte{}, Timestamp: time.UnixMilli(1000),
		Headers: []audit.Header{{Key: "trace", Value: []byte("abc")}},
	}
	id, header := r.ledger.Submit(sender, record)
	record.Headers = append(record.Headers, header)
	r.log = append(r.log, audit.Stored{Record: record, Offset: int64(id)})
	r.results[id] = audit.Result{Outcome: audit.Written, Offset: int64(id)}
}

func (r *run) swap(i, j audit.ID) {
	r.log[i].Record, r.log[j].Record = r.log[j].Record, r.log[i].Record
	r.results[i], r.results[j] = r.results[j], r.results[i]
}

func (r *run) writeAgain(id audit.ID) {
	r.log = append(r.log, audit.Stored{Record: r.log[id].Record, Offset: int64(len(r.log))})
}

func (r *run) check(options audit.Options) audit.Report {
	for id, result := range r.results {
		r.ledger.Resolve(id, result)
	}
	return r.ledger.Check(slices.Values(r.log), options)
}

func TestEachViolationIsDetected(t *testing.T) {
	type found = audit.Violations
	for name, test := range map[string]struct {
		spoil func(*run)
		want  found
	}{
		"lost":            {func(r *run) { r.log = r.log[:2] }, found{Lost: 1}},
		"duplicated":      {func(r *run) { r.writeAgain(0) }, found{Duplicated: 1}},
		"reordered":       {func(r *run) { r.swap(0, 1) }, found{Reordered: 1}},
		"unanswered":      {func(r *run) { delete(r.results, 1) }, found{Unanswered: 1}},
		"answered twice":  {func(r *run) { r.ledger.Resolve(1, r.results[1]) }, found{AnsweredTwice: 1}},
		"stray result":    {func(r *run) { r.results[7] = r.results[1] }, found{StrayResults: 1}},
		"wrong offset":    {func(r *run) { r.log[2].Offset++ }, found{WrongOffset: 1}},
		"wrong partition": {func(r *run) { r.log[2].Partition++ }, found{WrongOffset: 1}},
		"wrong topic":     {func(r *run) { r.log[1].Topic = "other" }, found{WrongBytes: 1}},
		"null made empty": {func(r *run) { r.log[1].Key = []byte{} }, found{WrongBytes: 1}},
		"empty made null": {func(r *run) { r.log[1].Value = nil }, found{WrongBytes: 1}},
		"wrong header":    {func(r *run) { r.log[1].Headers[0].Value = []byte("abd") }, found{WrongBytes: 1}},
		"wrong timestamp": {func(r *run) { r.log[1].Timestamp = time.UnixMilli(1001) }, found{WrongBytes: 1}},
		"phantom":         {func(r *run) { r.results[1] = audit.Result{Outcome: audit.NotWritten} }, found{Phantom: 1}},
		"untagged record": {func(r *run) { r.log = append(r.log, audit.Stored{}) }, found{Foreign: 1}},
		"another ledger":  {func(r *run) { r.log = append(r.log, newRun().log[0]) }, found{Foreign: 1}},
		"unknown, twice": {func(r *run) {
			r.results[0] = audit.Result{Outcome: audit.Unknown}
			r.writeAgain(0)
		}, found{Duplicated: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRun()
			test.spoil(r)
			report := r.check(audit.Options{})
			assert.Equal(t, test.want, report.Violations)
			assert.Len(t, report.Examples, 1)
			assert.Error(t, report.Err())
		})
	}
}

func TestWhatIsPermittedPasses(t *testing.T) {
	unknown := audit.Result{Outcome: audit.Unknown}
	for name, test := range map[string]struct {
		vary    func(*run)
		options audit.Options
	}{
		"a faultless run":       {vary: func(*run) {}},
		"unknown and present":   {vary: func(r *run) { r.results[2] = unknown }},
		"unknown and absent":    {vary: func(r *run) { r.results[2], r.log = unknown, r.log[:2] }},
		"not written, absent":   {vary: func(r *run) { r.results[2], r.log = audit.Result{Outcome: audit.NotWritten}, r.log[:2] }},
		"an unknown offset":     {vary: func(r *run) { r.results[1] = audit.Result{Outcome: audit.Written, Offset: audit.UnknownOffset} }},
		"the broker's own time": {vary: func(r *run) { r.log[1].Timestamp = time.Time{} }},
		"senders interleaving":  {vary: func(r *run) { r.write(1); r.swap(2, 3) }},
		"reordering":            {func(r *run) { r.swap(0, 1) }, audit.Options{AllowReordering: true}},
		"another writer":        {func(r *run) { r.log = append(r.log, audit.Stored{}) }, audit.Options{AllowForeign: true}},
		"unreported offsets":    {func(r *run) { r.results[2] = r.results[0] }, audit.Options{IgnoreOffsets: true}},
		"the second copy's offset": {func(r *run) {
			r.writeAgain(0)
			r.results[0] = audit.Result{Outcome: audit.Written, Offset: 3}
		}, audit.Options{AllowDuplicates: true}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRun()
			test.vary(r)
			assert.NoError(t, r.check(test.options).Err())
		})
	}
}

func TestLedgerDoesNotKeepContents(t *testing.T) {
	const records = 100_000
	liveHeap := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := liveHeap()
	ledger := audit.NewLedger()
	for range records {
		ledger.Submit(0, audit.Record{Topic: "events", Value: make([]byte, 200)})
	}
	assert.Less(t, (liveHeap()-before)/records, int64(40))

	report := ledger.Check(slices.Values([]audit.Stored{}), audit.Options{})
	require.Equal(t, records, report.Unanswered)
	assert.Len(t, report.Examples, 3)
}

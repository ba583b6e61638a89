package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/saramapipe/saramapipe/internal/audit"
	"github.com/saramapipe/saramapipe/internal/faultnet"
)

const (
	// minSuccessPercent keeps a client from passing by failing everything.
	minSuccessPercent = 90
	failuresShown     = 5
)

type result struct {
	audit     audit.Report
	faults    map[faultKind]int
	failures  map[string]int // by error text
	elapsed   time.Duration
	link      faultnet.Stats
	clientErr error       // the client got stuck, or refused a record
	bulk      *bulkResult // nil for the other clients
}

func (r result) err() error {
	err := errors.Join(r.clientErr, auditErr(r.audit))
	if r.bulk != nil {
		return errors.Join(err, r.bulk.err())
	}
	return err
}

func auditErr(report audit.Report) error {
	var tooFew error
	if report.Succeeded == 0 || report.Succeeded*100 < report.Records*minSuccessPercent {
		tooFew = fmt.Errorf("only %d of %d records succeeded, too few to show anything", report.Succeeded, report.Records)
	}
	return errors.Join(report.Err(), tooFew)
}

func (r result) String() string {
	var text strings.Builder
	line := func(label string, count int, note string) {
		text.WriteString(strings.TrimRight(fmt.Sprintf("%-11s %9d  %s", label, count, note), " ") + "\n")
	}
	total, byKind := 0, []string{}
	for _, kind := range faultKinds {
		total += r.faults[kind]
		byKind = append(byKind, fmt.Sprint(kind, " ", r.faults[kind]))
	}

	line("records", r.audit.Records, fmt.Sprintf("in %v, %d with an unknown offset", r.elapsed.Round(time.Second), r.audit.UnknownOffsets))
	line("faults", total, strings.Join(byKind, ", "))
	line("connections", r.link.Accepted, fmt.Sprintf("up to %d Produce requests deep", r.link.DeepestPipeline))
	line("failed", r.audit.Failed, "")
	reasons := slices.SortedFunc(maps.Keys(r.failures), func(a, b string) int { return cmp.Compare(r.failures[b], r.failures[a]) })
	for _, reason := range reasons[:min(len(reasons), failuresShown)] {
		line("", r.failures[reason], reason)
	}
	line("lost", r.audit.Lost, "")
	line("duplicated", r.audit.Duplicated, "")
	line("reordered", r.audit.Reordered, "")
	line("unanswered", r.audit.Unanswered, "")
	if b := r.bulk; b != nil {
		line("bulk", b.audit.Records, fmt.Sprintf("more on one partition: %d failed, %d lost, %d duplicated, %d reordered, %d unanswered",
			b.audit.Failed, b.audit.Lost, b.audit.Duplicated, b.audit.Reordered, b.audit.Unanswered))
		line("uploads", int(b.released), fmt.Sprintf("released, and %d taken back", b.takenBack))
	}
	return text.String()
}

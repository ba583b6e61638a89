package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

const (
	// minSuccessPercent keeps a client from passing by failing everything.
	minSuccessPercent = 90
	failuresShown     = 5
)

type result struct {
	faults    map[faultKind]int
	elapsed   time.Duration
	producers []producerResult
}

// producerResult is what became of one workload's records.
type producerResult struct {
	principal
	job       job
	audit     audit.Report
	failures  map[string]int // by error text
	denials   []string       // from the authorizers' logs
	link      faultnet.Stats
	stats     *saramapipe.Stats // nil for the other clients
	clientErr error             // the client got stuck, or refused a record
}

func (r producerResult) name() string { return r.job.name + ", " + r.user }

func (r result) err() error {
	errs := []error{r.foreignErr()}
	for _, p := range r.producers {
		if err := p.err(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", p.name(), err))
		}
	}
	return errors.Join(errs...)
}

// foreignErr checks that what is foreign to one producer of a topic is the other's.
func (r result) foreignErr() error {
	for _, p := range r.producers {
		others := 0
		for _, other := range r.producers {
			if other.job.name == p.job.name && other.user != p.user {
				others += other.audit.Stored
			}
		}
		if p.audit.Foreign != others {
			return fmt.Errorf("%s: %d records in the log are no producer's", p.job.name, p.audit.Foreign-others)
		}
	}
	return nil
}

func (r producerResult) err() error {
	errs := []error{r.clientErr, r.audit.Err()}
	fail := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	if r.audit.Succeeded == 0 || r.audit.Succeeded*100 < r.audit.Records*minSuccessPercent {
		fail("only %d of %d records succeeded, too few to show anything", r.audit.Succeeded, r.audit.Records)
	}
	if len(r.denials) > 0 {
		fail("%d of the user's requests were denied, first: %s", len(r.denials), r.denials[0])
	}
	switch {
	case r.stats == nil:
	case r.job.uploads:
		if r.stats.UploadsReleased == 0 || r.stats.UploadsTakenBack == 0 {
			fail("%d uploads were released and %d taken back, too few to show anything", r.stats.UploadsReleased, r.stats.UploadsTakenBack)
		}
	case r.reads != slices.ContainsFunc(r.stats.Topics, readsBack):
		fail("read-back does not follow the user's permissions: %+v", r.stats.Topics)
	}
	return errors.Join(errs...)
}

func readsBack(topic saramapipe.TopicStats) bool {
	return topic.ReadBack == saramapipe.ReadBackAvailable
}

func (r result) String() string {
	var text strings.Builder
	total, byKind := 0, []string{}
	for _, kind := range kindsOf(tracksFor(true)) {
		total += r.faults[kind]
		byKind = append(byKind, fmt.Sprint(kind, " ", r.faults[kind]))
	}
	fmt.Fprintf(&text, "%d faults in %v: %s\n", total, r.elapsed.Round(time.Second), strings.Join(byKind, ", "))

	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "\trecords\tfailed\tlost\tduplicated\treordered\tunanswered\tsequence gaps\tconnections\tdeepest pipeline\t")
	for _, p := range r.producers {
		a := p.audit
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t\n", p.name(),
			a.Records, a.Failed, a.Lost, a.Duplicated, a.Reordered, a.Unanswered, a.Gaps, p.link.Accepted, p.link.DeepestPipeline)
	}
	_ = table.Flush()

	for _, p := range r.producers {
		if p.job.uploads {
			fmt.Fprintf(&text, "%s: %d uploads released, and %d taken back\n", p.name(), p.stats.UploadsReleased, p.stats.UploadsTakenBack)
		}
		reasons := slices.SortedFunc(maps.Keys(p.failures), func(a, b string) int { return cmp.Compare(p.failures[b], p.failures[a]) })
		for _, reason := range reasons[:min(len(reasons), failuresShown)] {
			fmt.Fprintf(&text, "%s: %d failed: %s\n", p.name(), p.failures[reason], reason)
		}
	}
	return text.String()
}

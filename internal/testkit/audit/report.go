package audit

import (
	"errors"
	"fmt"
	"strings"
)

// Options relaxes an audit. What they allow is still counted.
type Options struct {
	AllowDuplicates bool // for retries without sequence numbers
	AllowReordering bool
	AllowForeign    bool // another writer shares the topic
	IgnoreOffsets   bool // acks=0 reports none; partitions are still checked
	// Limits other than AnyFailure also demand an offset with every success.
	Limits Limits
}

// Violations counts the ways in which a run can go wrong.
type Violations struct {
	Lost          int // reported written, and absent
	Duplicated    int // copies after a record's first
	Reordered     int // first found after a later record of its sender and partition
	Unanswered    int // submitted, with no result
	AnsweredTwice int // with more than one result
	WrongOffset   int // present, but not at the partition and offset reported
	WrongBytes    int // copies whose topic, key, value, headers or timestamp differ
	Phantom       int // reported not written, and present
	Foreign       int // in the log, and never submitted
	StrayResults  int // results for records never submitted
	Needless      int // failed, though the Limits do not allow it
}

// Report is the outcome of an audit.
type Report struct {
	Records        int // submitted
	Stored         int // copies of them in the log
	Succeeded      int
	Failed         int // not written or unknown
	UnknownOffsets int // successes with UnknownOffset
	Gaps           int // in the sequences of the log; counted only under Limits
	Violations
	// Examples describes the first few violations of each kind that is not allowed.
	Examples []string
}

// Err is nil if the run broke no rule that its Options kept.
func (r Report) Err() error {
	if len(r.Examples) == 0 {
		return nil
	}
	return errors.New("audit failed: " + r.String() + "\n  " + strings.Join(r.Examples, "\n  "))
}

// String gives the counts on one line, leaving out rarer violations at zero.
func (r Report) String() string {
	text := fmt.Sprintf("%d records, %d failed, %d lost, %d duplicated, %d reordered, %d unanswered",
		r.Records, r.Failed, r.Lost, r.Duplicated, r.Reordered, r.Unanswered)
	for _, rare := range []struct {
		count int
		name  string
	}{
		{r.AnsweredTwice, "answered twice"},
		{r.WrongOffset, "at the wrong offset"},
		{r.WrongBytes, "with wrong bytes"},
		{r.Phantom, "present though reported not written"},
		{r.Needless, "failed needlessly"},
		{r.Foreign, "foreign"},
		{r.StrayResults, "stray results"},
	} {
		if rare.count > 0 {
			text += fmt.Sprintf(", %d %s", rare.count, rare.name)
		}
	}
	return text
}

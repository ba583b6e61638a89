package logging

import (
	"errors"
	"log/slog"
	"slices"
)

const (
	// maxSubjects is how many brokers or partitions get a fold each for the same kind of
	// trouble. The others share one.
	maxSubjects = 9
	// maxFolds bounds the lines that are told apart at a time, beyond one for each text.
	maxFolds = 200
)

// identity is what makes two lines the same.
type identity struct {
	kind    kind
	subject subject // zero for the lines that have found no room of their own
}

// kind is what has happened, and subject to whom.
type (
	kind    struct{ text, cause string }
	subject [4]string
)

func identify(text string, attrs []slog.Attr) identity {
	id := identity{kind: kind{text: text}}
	for _, a := range attrs {
		if i := slices.Index([]string{keyBroker, keyAddress, keyTopic, keyPartition}, a.Key); i >= 0 {
			id.subject[i] = a.Value.String()
		} else if err, ok := a.Value.Any().(error); ok {
			id.kind.cause = innermost(err).Error()
		}
	}
	return id
}

// innermost leaves out what differs between repeats of a failure, such as a socket's port.
// Of joined errors, the last is the cause.
func innermost(err error) error {
	inner := errors.Unwrap(err)
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, last := range joined.Unwrap() {
			inner = last
		}
	}
	if inner == nil {
		return err
	}
	return innermost(inner)
}

// folder lets the first of equal lines through, and counts the others.
type folder struct {
	folds    map[identity]*fold
	subjects map[kind]int // how many folds each has
}

type fold struct {
	latest slog.Record
	count  int
	mixed  bool // its lines are not all the same
}

// add reports whether the line is to be written now.
func (f *folder) add(id identity, record slog.Record) bool {
	if f.folds == nil {
		f.folds, f.subjects = map[identity]*fold{}, map[kind]int{}
	}
	own := id
	if f.folds[id] == nil && (f.subjects[id.kind] >= maxSubjects || len(f.folds) >= maxFolds) {
		if id.subject = (subject{}); f.folds[id] == nil && len(f.folds) >= maxFolds {
			id.kind.cause = ""
		}
	}
	found := f.folds[id]
	if found == nil {
		f.folds[id] = &fold{}
		f.subjects[id.kind]++
		return true
	}
	found.latest, found.count, found.mixed = record, found.count+1, found.mixed || id != own
	return false
}

// summaries returns the latest of each line that was held back, with their count. A line
// that has not come again is forgotten, so that it is news the next time.
func (f *folder) summaries() (records []slog.Record) {
	for id, found := range f.folds {
		if found.count == 0 {
			delete(f.folds, id)
			if f.subjects[id.kind]--; f.subjects[id.kind] == 0 {
				delete(f.subjects, id.kind)
			}
			continue
		}
		key := "repeats"
		if found.mixed {
			key = "similar"
		}
		found.latest.AddAttrs(slog.Int(key, found.count))
		records = append(records, found.latest)
		*found = fold{}
	}
	slices.SortFunc(records, func(a, b slog.Record) int { return a.Time.Compare(b.Time) })
	return records
}

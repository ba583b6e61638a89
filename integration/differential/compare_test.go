package differential_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// facts are what one run of a program observed, by name.
type facts map[string]string

// absent stands for a fact that only the other side has.
const absent = "(absent)"

// program runs once on sarama and once on saramapipe.
type program struct {
	name string
	run  func(*side)
	// shows is part of some fact on both sides. It proves that the program
	// reached the situation that it is about.
	shows string
	// differs lists every fact on which the two must disagree.
	differs []difference
	// alone is for a program that reads what sarama's global hooks collect.
	alone bool
}

// difference allows one fact to differ, on the authority of a row of the page.
// Each side's text is in its own fact and not in the other's.
type difference struct{ row, fact, sarama, ours string }

func allPrograms() []program {
	return slices.Concat(constructorPrograms, messagePrograms, channelPrograms, hookPrograms,
		failurePrograms, codePrograms(), wirePrograms(), metricPrograms, transactionPrograms, refusalPrograms())
}

func TestProgramsDifferOnlyAsDocumented(t *testing.T) {
	for _, p := range allPrograms() {
		t.Run(p.name, func(t *testing.T) {
			if !p.alone {
				t.Parallel()
			}
			theirs, ours := observe(t, false, p.run), observe(t, true, p.run)
			require.True(t, p.shows != "" || len(p.differs) > 0, "the program must pin some fact")
			assert.Contains(t, fmt.Sprint(theirs), p.shows)
			for _, complaint := range compare(theirs, ours, p.differs) {
				t.Error(complaint)
			}
		})
	}
}

// compare names each difference that is not allowed, and each allowed one that is not there.
func compare(theirs, ours facts, allowed []difference) (complaints []string) {
	both := maps.Clone(theirs)
	maps.Copy(both, ours)
	theirs, ours = maps.Clone(theirs), maps.Clone(ours)
	for fact := range both {
		theirs[fact], ours[fact] = cmp.Or(theirs[fact], absent), cmp.Or(ours[fact], absent)
	}
	complain := func(fact, why string) {
		complaints = append(complaints, fmt.Sprintf("%s: %s\n    sarama: %s\n    ours:   %s", fact, why, theirs[fact], ours[fact]))
	}
	only := func(text, here, there string) bool {
		return strings.Contains(here, text) && !strings.Contains(there, text)
	}
	for _, d := range allowed {
		delete(both, d.fact)
		if !only(d.sarama, theirs[d.fact], ours[d.fact]) || !only(d.ours, ours[d.fact], theirs[d.fact]) {
			complain(d.fact, fmt.Sprintf("row %q expects %q against %q", d.row, d.sarama, d.ours))
		}
	}
	for _, fact := range slices.Sorted(maps.Keys(both)) {
		if theirs[fact] != ours[fact] {
			complain(fact, "an undocumented difference")
		}
	}
	return complaints
}

func TestCompareAcceptsExactlyTheAllowedDifferences(t *testing.T) {
	allowed := []difference{{"Row", "a", "one", "two"}}
	assert.Empty(t, compare(facts{"a": "one", "b": "x"}, facts{"a": "two", "b": "x"}, allowed))
	for why, ours := range map[string]facts{
		"another fact differs":      {"a": "two", "b": "y"},
		"a fact is missing":         {"a": "two"},
		"a fact is extra":           {"a": "two", "b": "x", "c": "z"},
		"the difference has gone":   {"a": "one", "b": "x"},
		"the difference is another": {"a": "three", "b": "x"},
	} {
		assert.Len(t, compare(facts{"a": "one", "b": "x"}, ours, allowed), 1, why)
	}
}

package main

import (
	"os"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// This tells of an edit that has outdated a mutant without waiting for the mutants to run.
func TestEveryMutantStillApplies(t *testing.T) {
	_, err := weave(os.DirFS("../.."), slices.Concat(mutants, flowMutants))
	require.NoError(t, err)
}

func TestAMutantThatWouldChangeNothingIsRefused(t *testing.T) {
	tree := fstest.MapFS{"p/p.go": {Data: []byte("package p\nconst limit = 5\nfunc f() int { return limit + limit }\n")}}
	for want, e := range map[string]edit{
		"0 occurrences":         {"p/p.go", "absent", ""},
		"3 occurrences":         {"p/p.go", "limit", "0"},
		"other than a function": {"p/p.go", "= 5", "= 6"},
	} {
		_, err := weave(tree, []mutant{{"m", []edit{e}}})
		require.ErrorContains(t, err, want)
	}
}

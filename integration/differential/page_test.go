package differential_test

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// section returns the text under a second-level heading of the page.
func section(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/compatibility.md")
	require.NoError(t, err)
	_, text, found := strings.Cut(strings.ReplaceAll(string(page), "\r", ""), "\n## "+heading+"\n")
	require.True(t, found, "the page has no section %q", heading)
	text, _, _ = strings.Cut(text, "\n## ")
	return text
}

func captures(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

func TestEachAllowanceHasARowAndEachRowAProgram(t *testing.T) {
	shown := map[string]bool{}
	for _, p := range allPrograms() {
		for _, d := range p.differs {
			shown[d.row] = true
		}
	}
	rows := captures(`(?m)^\| \*\*(.+?)\*\* \|`, section(t, "Differences"))
	assert.ElementsMatch(t, rows, slices.Collect(maps.Keys(shown)), "A is the page, B the programs")
}

func TestThePageListsTheCodesThatAreHandledDifferently(t *testing.T) {
	text := section(t, "Differences")
	for row, codes := range codesByRow {
		line := captures(`(?m)^\| \*\*`+row+`\*\* \|(.*)`, text)
		require.Len(t, line, 1, row)
		assert.ElementsMatch(t, codeNames(codes), captures("`([A-Z_]+)`", line[0]), row)
	}
}

func TestThePagePlacesEveryConfigFieldOnce(t *testing.T) {
	listed := captures("`([A-Za-z.]+)`", strings.Join(captures(`(?m)^\|(.*?)\|`, section(t, "Configuration")), ""))
	used := map[string]bool{}
	for _, field := range fieldPaths(reflect.TypeFor[sarama.Config](), "") {
		covering := slices.DeleteFunc(slices.Clone(listed), func(name string) bool {
			return name != field && !strings.HasPrefix(field, name+".")
		})
		if assert.Len(t, covering, 1, field) {
			used[covering[0]] = true
		}
	}
	for _, name := range listed {
		assert.True(t, used[name], "sarama.Config has no %s", name)
	}
}

func fieldPaths(group reflect.Type, prefix string) (paths []string) {
	for field := range group.Fields() {
		if field.Type.Kind() == reflect.Struct && field.Type.Name() == "" {
			paths = append(paths, fieldPaths(field.Type, prefix+field.Name+".")...)
		} else if field.IsExported() {
			paths = append(paths, prefix+field.Name)
		}
	}
	return paths
}

package saramapipe_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func docPages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	return append(pages, "README.md", "CONTRIBUTING.md")
}

// The examples and recipes are compiled and run, and so is whatever the docs take from them.
func TestGoCodeInTheDocsComesFromTheExamples(t *testing.T) {
	unindented := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	examples, blocks := "", 0
	for _, path := range []string{"example_test.go", "integration/recipes/watermill_test.go", "integration/recipes/cloudevents_test.go"} {
		examples += unindented(readText(t, path))
	}
	for _, page := range docPages(t) {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(readText(t, page), -1) {
			blocks++
			if !strings.Contains(examples, unindented(block[1])) {
				t.Errorf("%s has code that no example has:\n%s", page, block[1])
			}
		}
	}
	assert.Positive(t, blocks)
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for _, page := range docPages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllStringSubmatch(readText(t, page), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), link[1]))
			assert.NoError(t, err, page)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page := readText(t, "docs/configuration.md")
	for field := range reflect.TypeFor[saramapipe.Config]().Fields() {
		assert.Contains(t, page, "`"+field.Name+"`")
	}
}

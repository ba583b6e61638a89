package saramapipe_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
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

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths, pattern)
	return paths
}

func userPages(t *testing.T) []string {
	t.Helper()
	return append(glob(t, "docs/*.md"), "README.md")
}

func docPages(t *testing.T) []string {
	t.Helper()
	return slices.Concat(userPages(t), glob(t, "docs/contributing/*.md"), []string{"CONTRIBUTING.md", "CHANGELOG.md"})
}

// Words are counted as wc -w counts them.
func TestTheUsersDocsStayShort(t *testing.T) {
	words := 0
	for _, page := range userPages(t) {
		words += len(strings.Fields(readText(t, page)))
	}
	assert.LessOrEqual(t, words, 9000, "leave a topic out, or move it to a doc comment or to docs/contributing")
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

// A name that leaves the API then breaks an example's build, as it would a user's.
func TestExamplesUseEveryNameThatTheDocsShow(t *testing.T) {
	shown := ""
	for _, page := range userPages(t) {
		shown += strings.Join(regexp.MustCompile("(?s)```.*?```|`[^`]+`").FindAllString(readText(t, page), -1), " ")
	}
	used := map[string]bool{}
	for _, path := range []string{"example_test.go", "example_reference_test.go", "mocks/example_test.go"} {
		for node := range ast.Preorder(parse(t, path)) {
			if name, ok := node.(*ast.Ident); ok {
				used[name.Name] = true
			}
		}
	}
	names := append(exportedNames(t, "*.go"), exportedNames(t, "mocks/*.go")...)
	require.Contains(t, names, "DeliveryTimeout")
	words := regexp.MustCompile(`\w+`).FindAllString(shown, -1)
	assert.Empty(t, slices.DeleteFunc(names, func(name string) bool { return used[name] || !slices.Contains(words, name) }))
}

func parse(t *testing.T, path string) *ast.File {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	require.NoError(t, err)
	return file
}

// exportedNames includes fields and methods.
func exportedNames(t *testing.T, pattern string) (names []string) {
	t.Helper()
	for _, path := range glob(t, pattern) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file := parse(t, path)
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			var declared []*ast.Ident
			switch node := node.(type) {
			case *ast.FuncDecl:
				if node.Recv == nil || ast.IsExported(strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*")) {
					names = append(names, node.Name.Name)
				}
				return false
			case *ast.FuncType:
				return false
			case *ast.TypeSpec:
				declared = []*ast.Ident{node.Name}
			case *ast.ValueSpec:
				declared = node.Names
			case *ast.Field:
				declared = node.Names
			}
			for _, name := range declared {
				names = append(names, name.Name)
			}
			return true
		})
	}
	return names
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	links := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	for _, page := range append(docPages(t), "bench/RESULTS.md") {
		for _, link := range links.FindAllStringSubmatch(readText(t, page), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page) && anchor != "" {
				assert.Contains(t, anchors(readText(t, target)), anchor, "%s links to %s", page, target)
			}
		}
	}
}

// anchors names a page's headings as GitHub does.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestEverySettingIsDocumented(t *testing.T) {
	page := readText(t, "docs/configuration.md")
	for _, field := range reflect.VisibleFields(reflect.TypeFor[saramapipe.Config]()) {
		assert.Contains(t, page, "`"+field.Name+"`")
	}
}

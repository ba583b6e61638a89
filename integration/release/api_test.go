package release

import (
	"bytes"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

const module = "github.com/saramapipe/saramapipe"

var record = flag.Bool("record", false, "record today's API as the released one")

func TestReleasedAPIIsKept(t *testing.T) {
	public := []string{module, module + "/mocks"}
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes, Dir: "../.."}, public...)
	require.NoError(t, err)
	require.Len(t, loaded, len(public))
	for _, current := range loaded {
		require.Empty(t, current.Errors)
		file := filepath.Join("testdata", path.Base(current.PkgPath)+".export")
		if *record {
			require.NoError(t, os.WriteFile(file, export(t, current.Types), 0o644))
		}
		released, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, change := range incompatibleChanges(t, released, current.Types) {
			t.Errorf("%s breaks the released API: %s", current.PkgPath, change)
		}
	}
}

// export writes in the format of x/tools, so the data does not depend on the
// release of Go. It leaves out positions, which name the machine's directories.
func export(t *testing.T, pkg *types.Package) []byte {
	t.Helper()
	var data bytes.Buffer
	require.NoError(t, gcexportdata.Write(&data, nil, pkg))
	return data.Bytes()
}

func incompatibleChanges(t *testing.T, exportData []byte, current *types.Package) (messages []string) {
	t.Helper()
	released, err := gcexportdata.Read(bytes.NewReader(exportData), token.NewFileSet(), map[string]*types.Package{}, current.Path())
	require.NoError(t, err)
	require.NotEmpty(t, released.Scope().Names())
	for _, change := range apidiff.Changes(released, current).Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	return messages
}

func TestOnlyIncompatibleChangesAreReported(t *testing.T) {
	compile := func(source string) *types.Package {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "", "package p;"+source, 0)
		require.NoError(t, err)
		pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		require.NoError(t, err)
		return pkg
	}
	for _, c := range []struct{ before, after, want string }{
		{"func F() {}", "func G() {}", "F: removed"},
		{"func F() {}", "func F(...int) {}", "F: changed"},
		{"type T struct{ N int }", "type T struct{ N int64 }", "T.N: changed"},
		{"type T struct{}", "type T struct{ f func() }", "comparable"},
		{"type I interface{ M() }", "type I interface{ M(); N() }", "I.N: added"},
		{"const C = 1", "const C = 2", "C: value changed"},
		{"type T struct{ a int }", "type T struct{ b, N int }; func (T) M() {}; func F() {}", ""},
	} {
		changes := incompatibleChanges(t, export(t, compile(c.before)), compile(c.after))
		if c.want == "" {
			assert.Empty(t, changes, c.after)
		} else if assert.Len(t, changes, 1, c.after) {
			assert.Contains(t, changes[0], c.want)
		}
	}
}

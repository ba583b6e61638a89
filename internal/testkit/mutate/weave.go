package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Compiling takes far longer than catching a mutant, so all mutants go into one program. A function that a mutant
// changes gets the changed body as a branch ahead of its own, and an environment variable picks the branch.

const selector = "MUTANT"

// function is a declaration, cut where its body opens.
type function struct {
	signature, body string
	void            bool
	line            int // of the body's opening brace
}

// sourceFile is a file as its functions and everything else.
type sourceFile struct {
	pkg       string
	others    string
	functions []function
}

func parse(name, source string) (*sourceFile, error) {
	positions := token.NewFileSet()
	syntax, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	text := func(from, to token.Pos) string { return source[from-syntax.FileStart : to-syntax.FileStart] }
	file := &sourceFile{pkg: syntax.Name.Name}
	for _, declaration := range syntax.Decls {
		if f, ok := declaration.(*ast.FuncDecl); ok {
			file.functions = append(file.functions, function{
				signature: text(f.Pos(), f.Body.Lbrace), body: text(f.Body.Lbrace+1, f.Body.Rbrace),
				void: f.Type.Results == nil, line: positions.Position(f.Body.Lbrace).Line,
			})
		} else {
			file.others += text(declaration.Pos(), declaration.End()) + "\n"
		}
	}
	return file, nil
}

// wovenFile is a file with what the mutants have changed in it.
type wovenFile struct {
	*sourceFile
	branches map[string]string // by signature
}

func (f *wovenFile) add(name string, mutated *sourceFile) error {
	if mutated.others != f.others {
		return errors.New("it changes something other than a function")
	}
	for _, changed := range mutated.functions {
		i := slices.IndexFunc(f.functions, func(own function) bool { return own.signature == changed.signature })
		switch {
		case i < 0:
			f.functions = append(f.functions, changed)
		case changed.body != f.functions[i].body:
			if changed.void {
				changed.body += "\nreturn"
			}
			// The line directive puts the mutant's name into a compiler's error.
			f.branches[changed.signature] += fmt.Sprintf("if activeMutant == %q { /*line %s:%d*/%s\n}\n", name, name, changed.line, changed.body)
		}
	}
	return nil
}

func (f *wovenFile) source(name string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "package %s\n%s", f.pkg, f.others)
	for _, own := range f.functions {
		fmt.Fprintf(&out, "%s{\n%s/*line %s:%d*/%s}\n", own.signature, f.branches[own.signature], path.Base(name), own.line, own.body)
	}
	return out.String()
}

// weave returns the files, by name, that turn tree into a program with all the mutants in it.
func weave(tree fs.FS, chosen []mutant) (map[string]string, error) {
	files := map[string]*wovenFile{}
	var broken []error
	for _, m := range chosen {
		if err := m.addTo(files, tree); err != nil {
			broken = append(broken, fmt.Errorf("mutant %q: %w", m.name, err))
		}
	}
	sources := map[string]string{}
	for name, file := range files {
		sources[name] = file.source(name)
		sources[path.Join(path.Dir(name), "active_mutant.go")] = fmt.Sprintf(
			"package %s\nimport \"os\"\nvar activeMutant = os.Getenv(%q)\n", file.pkg, selector)
	}
	return sources, errors.Join(broken...)
}

func (m mutant) addTo(files map[string]*wovenFile, tree fs.FS) error {
	sources, err := m.apply(tree)
	if err != nil {
		return err
	}
	for name, source := range sources {
		if files[name] == nil {
			if files[name], err = readFile(tree, name); err != nil {
				delete(files, name)
				return err
			}
		}
		mutated, err := parse(name, source)
		if err != nil {
			return err
		}
		if err := files[name].add(m.name, mutated); err != nil {
			return err
		}
	}
	return nil
}

func readFile(tree fs.FS, name string) (*wovenFile, error) {
	source, err := fs.ReadFile(tree, name)
	if err != nil {
		return nil, err
	}
	file, err := parse(name, string(source))
	return &wovenFile{sourceFile: file, branches: map[string]string{}}, err
}

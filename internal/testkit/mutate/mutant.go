package main

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// mutant is the engine with one rule broken.
type mutant struct {
	name  string
	edits []edit
}

// The packages whose tests catch mutants.
const (
	enginePackage = "engine"
	flowPackage   = "engine/flow"
)

// judge returns the package that has to catch the mutant. The simulation does not look at speed, so flow has its own.
func (m mutant) judge() string {
	if path.Dir(m.edits[0].file) == flowPackage {
		return flowPackage
	}
	return enginePackage
}

// edit replaces a text that must occur exactly once in a file, so that a change to the engine cannot quietly turn a
// mutant into the original. It may change the bodies of functions, and add functions.
type edit struct{ file, old, new string }

// apply returns the mutated contents of the files that it touches, by name.
func (m mutant) apply(tree fs.FS) (map[string]string, error) {
	sources := map[string]string{}
	for _, e := range m.edits {
		source, read := sources[e.file]
		if !read {
			original, err := fs.ReadFile(tree, e.file)
			if err != nil {
				return nil, err
			}
			source = string(original)
		}
		if n := strings.Count(source, e.old); n != 1 {
			return nil, fmt.Errorf("%s has %d occurrences of %q, not one", e.file, n, e.old)
		}
		sources[e.file] = strings.Replace(source, e.old, e.new, 1)
	}
	return sources, nil
}

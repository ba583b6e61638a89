package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// violation matches the line with which the simulation reports a broken promise.
var violation = regexp.MustCompile(`seed \d+: .*`)

// simulation is the engine's TestSimulation.
type simulation struct {
	dir   string
	seeds int
}

// try returns the first violation that the simulation finds in a mutant, or "" if there is none. Any other
// failure, such as one to compile, is an error.
func (s simulation) try(m mutant) (finding string, err error) {
	scratch, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	overlay, err := s.writeOverlay(m, scratch)
	if err != nil {
		return "", err
	}

	// Most mutants fall to an early seed, so building is the larger cost: leave out optimisation and debug data.
	test := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-gcflags=-N -l -dwarf=false", "-count=1", "-timeout=2m",
		"-run", "^TestSimulation$", "./engine", "-seeds", strconv.Itoa(s.seeds))
	test.Dir = s.dir
	output, err := test.CombinedOutput()
	if finding = string(violation.Find(output)); err == nil || finding != "" {
		return finding, nil
	}
	return "", fmt.Errorf("go test: %w\n%s", err, output)
}

// writeOverlay puts the mutated files in scratch, and returns the file that tells the go command about them.
func (s simulation) writeOverlay(m mutant, scratch string) (string, error) {
	sources, err := m.apply(s.dir)
	if err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for file, source := range sources {
		// The go command takes relative paths from the directory in which it runs.
		overlay.Replace[file] = filepath.Join(scratch, strings.ReplaceAll(file, "/", "_"))
		if err := os.WriteFile(overlay.Replace[file], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	encoded, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	path := filepath.Join(scratch, "overlay.json")
	return path, os.WriteFile(path, encoded, 0o600)
}

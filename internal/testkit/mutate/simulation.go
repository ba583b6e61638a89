package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// violation matches the line with which the simulation reports a broken promise.
var violation = regexp.MustCompile(`seed (\d+): .*`)

// simulation is the engine's TestSimulation.
type simulation struct {
	dir     string
	scratch string
	seeds   int
}

func (s simulation) program() string { return filepath.Join(s.scratch, "engine.test.exe") }

// build compiles the simulation with all of the mutants in it.
func (s simulation) build(chosen []mutant) error {
	sources, err := weave(os.DirFS(s.dir), chosen)
	if err != nil {
		return err
	}
	overlay, err := s.writeOverlay(sources)
	if err != nil {
		return err
	}
	build := exec.Command("go", "test", "-c", "-o", s.program(), "-overlay", overlay, "-vet=off", "./engine")
	build.Dir = s.dir
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go test -c: %w\n%s", err, output)
	}
	return nil
}

// try returns the first violation that the simulation finds in a mutant, or "" if there is none. Any other
// failure is an error.
func (s simulation) try(m mutant) (finding string, err error) {
	output, err := s.run(m, "-seeds", strconv.Itoa(s.seeds))
	found := violation.FindSubmatch(output)
	switch {
	case err == nil:
		return "", nil
	case found == nil:
		return "", fmt.Errorf("the simulation: %w\n%s", err, output)
	}
	// A simulation that fails anyway would appear to catch everything.
	if _, err := s.run(mutant{}, "-seed", string(found[1])); err != nil {
		return "", fmt.Errorf("seed %s fails without any mutation: %w", found[1], err)
	}
	return string(found[0]), nil
}

func (s simulation) run(m mutant, flag, value string) ([]byte, error) {
	test := exec.Command(s.program(), "-test.run=^TestSimulation$", "-test.timeout=20m", flag, value)
	test.Env = append(os.Environ(), selector+"="+m.name)
	return test.CombinedOutput()
}

// writeOverlay puts the sources in scratch, and returns the file that tells the go command about them.
func (s simulation) writeOverlay(sources map[string]string) (string, error) {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for file, source := range sources {
		// The go command takes relative paths from the directory in which it runs.
		overlay.Replace[file] = filepath.Join(s.scratch, strings.ReplaceAll(file, "/", "_"))
		if err := os.WriteFile(overlay.Replace[file], []byte(source), 0o600); err != nil {
			return "", err
		}
	}
	encoded, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	path := filepath.Join(s.scratch, "overlay.json")
	return path, os.WriteFile(path, encoded, 0o600)
}

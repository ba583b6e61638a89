package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// violation matches the line with which the simulation reports a broken promise.
var violation = regexp.MustCompile(`seed (\d+): .*`)

// failedTest matches the line with which any other test fails.
var failedTest = regexp.MustCompile(`FAIL: (Test\w+)`)

// simulation is the engine's TestSimulation, and the tests of package flow.
type simulation struct {
	dir     string
	scratch string
	seeds   int
}

// program is the tests of a package under dir.
func (s simulation) program(pkg string) string {
	return filepath.Join(s.scratch, path.Base(pkg)+".test.exe")
}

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
	built := map[string]bool{}
	for _, m := range chosen {
		pkg := m.judge()
		if built[pkg] {
			continue
		}
		build := exec.Command("go", "test", "-c", "-o", s.program(pkg), "-overlay", overlay, "-vet=off", "./"+pkg)
		build.Dir, built[pkg] = s.dir, true
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("go test -c: %w\n%s", err, output)
		}
	}
	return nil
}

// try returns the first violation that the simulation finds in a mutant, or the first of flow's tests to fail, or ""
// if there is none. Any other failure is an error.
func (s simulation) try(m mutant) (finding string, err error) {
	pkg := m.judge()
	failure, args, replay := failedTest, []string{"-test.failfast"}, "-test.run"
	if pkg == enginePackage {
		failure, args, replay = violation, []string{"-test.run=^TestSimulation$", "-seeds", strconv.Itoa(s.seeds)}, "-seed"
	}
	output, err := s.run(pkg, m.name, args...)
	found := failure.FindSubmatch(output)
	switch {
	case err == nil:
		return "", nil
	case found == nil:
		return "", fmt.Errorf("the simulation: %w\n%s", err, output)
	}
	// A simulation that fails anyway would appear to catch everything.
	if _, err := s.run(pkg, "", args[0], replay, string(found[1])); err != nil {
		return "", fmt.Errorf("%q is found without any mutation: %w", found[0], err)
	}
	return string(found[0]), nil
}

func (s simulation) run(pkg, mutant string, args ...string) ([]byte, error) {
	test := exec.Command(s.program(pkg), append(args, "-test.timeout=20m")...)
	test.Env = append(os.Environ(), selector+"="+mutant)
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

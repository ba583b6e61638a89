// Command mutate shows that the engine's simulation can fail. It breaks one rule of the engine at a time, runs the
// simulation against the result, and exits with status 1 if any such mutant passes or cannot be built. A mutant of
// package flow meets that package's own tests instead.
//
// Run it from the module's root:
//
//	go run ./internal/testkit/mutate [-run regexp] [-seeds n]
//
// Mutants reach the compiler through an overlay, so the checkout is never edited.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"time"
)

func main() {
	only := regexp.MustCompile("")
	flag.Func("run", "try only the mutants whose names match this `regexp`", func(pattern string) (err error) {
		only, err = regexp.Compile(pattern)
		return err
	})
	seeds := flag.Int("seeds", 100_000, "the number of seeds that a mutant must pass to survive")
	flag.Parse()

	chosen := slices.DeleteFunc(slices.Concat(mutants, flowMutants), func(m mutant) bool { return !only.MatchString(m.name) })
	if err := run(os.Stdout, *seeds, chosen); err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, seeds int, chosen []mutant) (err error) {
	if len(chosen) == 0 {
		return errors.New("no mutant matches")
	}
	began := time.Now()
	sim := simulation{dir: "internal", seeds: seeds}
	if sim.scratch, err = os.MkdirTemp("", "mutate"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(sim.scratch)) }()
	if err := sim.build(chosen); err != nil {
		return err
	}
	caught := 0
	for i, pending := range tryAll(sim, chosen) {
		status, detail := "SURVIVED", ""
		switch t := <-pending; {
		case t.err != nil:
			status, detail = "BROKEN", t.err.Error()
		case t.finding != "":
			status, detail = "caught", t.finding
			caught++
		}
		if _, err := fmt.Fprintf(out, "%-8s  %-62s  %s\n", status, chosen[i].name, detail); err != nil {
			return err
		}
	}
	if caught < len(chosen) {
		return fmt.Errorf("%d of %d mutants were not caught", len(chosen)-caught, len(chosen))
	}
	_, err = fmt.Fprintf(out, "all %d mutants caught in %v\n", caught, time.Since(began).Round(time.Second))
	return err
}

type verdict struct {
	finding string
	err     error
}

// tryAll tries one mutant on each processor at a time, and returns where each one's verdict will arrive.
func tryAll(sim simulation, chosen []mutant) []chan verdict {
	verdicts := make([]chan verdict, len(chosen))
	queue := make(chan int, len(chosen))
	for i := range chosen {
		verdicts[i] = make(chan verdict, 1)
		queue <- i
	}
	close(queue)
	for range runtime.GOMAXPROCS(0) {
		go func() {
			for i := range queue {
				finding, err := sim.try(chosen[i])
				verdicts[i] <- verdict{finding, err}
			}
		}()
	}
	return verdicts
}

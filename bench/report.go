package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/saramapipe/saramapipe/internal/load"
)

// The targets for saramapipe's median p99.
const (
	mostRoundTrips  = 1.25
	mostOfBestRival = 0.65
)

var errTargetMissed = errors.New("a latency target was missed")

// series is one contender's runs.
type series struct {
	name string
	runs []load.Outcome
}

type figure func(load.Outcome) float64

func p50(o load.Outcome) float64         { return millis(o.P50) }
func p99(o load.Outcome) float64         { return millis(o.P99) }
func worst(o load.Outcome) float64       { return millis(o.Max) }
func recordRate(o load.Outcome) float64  { return o.Rate }
func requestRate(o load.Outcome) float64 { return o.RequestRate }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func (s series) sorted(of figure) []float64 {
	values := make([]float64, len(s.runs))
	for i, outcome := range s.runs {
		values[i] = of(outcome)
	}
	slices.Sort(values)
	return values
}

func (s series) median(of figure) float64 {
	values := s.sorted(of)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (s series) medianAndRange(of figure) string {
	values := s.sorted(of)
	return fmt.Sprintf("%.1f (%.1f-%.1f)", s.median(of), values[0], values[len(values)-1])
}

// report prints the comparison, and returns errTargetMissed if ours falls short.
func report(out io.Writer, ours series, rivals []series) error {
	best := slices.MinFunc(rivals, func(a, b series) int { return cmp.Compare(a.median(p99), b.median(p99)) })
	inRoundTrips := func(s series) float64 { return s.median(p99) / millis(roundTrip) }
	ofBest := func(s series) float64 { return s.median(p99) / best.median(p99) }

	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nmedian (range)\tp50 ms\tp99 ms\tmax ms\trecords/s\trequests/s\tp99/RTT\tp99/sarama's best")
	for _, s := range append([]series{ours}, rivals...) {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.0f\t%.0f\t%.2f\t%.2f\n", s.name,
			s.medianAndRange(p50), s.medianAndRange(p99), s.medianAndRange(worst),
			s.median(recordRate), s.median(requestRate), inRoundTrips(s), ofBest(s))
	}
	_, _ = fmt.Fprintf(table, "\nEvery log passed its audit.\n"+
		"%s's p99 is %.3f round trips (target: at most %.2f),\nand %.3f times that of %q (target: at most %.2f).\n",
		ours.name, inRoundTrips(ours), mostRoundTrips, ofBest(ours), best.name, mostOfBestRival)
	if err := table.Flush(); err != nil {
		return err
	}
	if inRoundTrips(ours) > mostRoundTrips || ofBest(ours) > mostOfBestRival {
		return errTargetMissed
	}
	return nil
}

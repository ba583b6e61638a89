// Package report keeps the benchmark's results, judges them against the plan's
// targets, and turns them into tables and a chart.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

// Results holds rows by name.
type Results map[string]Row

// Row is one invocation's measurement of one row. It is replaced only as a whole,
// so that clients are never compared across them.
type Row struct {
	Date, Machine, Versions string
	Revision                string  // of saramapipe
	Skipped                 string  `json:",omitempty"` // why it could not be measured
	BareRoundTrip           float64 // milliseconds, for a request that asks nothing of the broker
	// Least is what the link's own delays came to over the measured time, if they varied.
	Least  *job.Latency `json:",omitempty"`
	Series []Series
}

// Series is one client's runs in one row.
type Series struct {
	Client  string
	Failure string `json:",omitempty"` // one failed run voids the others
	Runs    []job.Outcome
}

func (s Series) usable() bool { return s.Failure == "" && len(s.Runs) > 0 }

// has reports whether every run measured the figure.
func (s Series) has(figure plan.Figure) bool {
	return s.usable() && !slices.ContainsFunc(s.Runs, figure.MissingFrom)
}

func (s Series) behind() bool {
	return slices.ContainsFunc(s.Runs, func(o job.Outcome) bool { return o.Behind })
}

func (r Row) series(client string) Series {
	for _, s := range r.Series {
		if s.Client == client {
			return s
		}
	}
	return Series{Client: client}
}

// linkAlone shows Least as if it were a client's run. It has no runs where the link is steady.
func (r Row) linkAlone() Series {
	s := Series{Client: "the link alone"}
	if r.Least != nil {
		s.Runs = []job.Outcome{{Phases: []job.Latency{*r.Least}}}
	}
	return s
}

// isBaseline also knows a baseline that the plan has since replaced.
func (s Series) isBaseline() bool { return strings.Contains(s.Client, plan.VersionMark) }

// baseline returns the one beside which the row was measured.
func (r Row) baseline() Series {
	if i := slices.IndexFunc(r.Series, Series.isBaseline); i >= 0 {
		return r.Series[i]
	}
	return Series{}
}

type spread struct{ median, min, max float64 }

func (s Series) spread(figure func(job.Outcome) float64) spread {
	values := make([]float64, len(s.Runs))
	for i, run := range s.Runs {
		values[i] = figure(run)
	}
	slices.Sort(values)
	last := len(values) - 1
	return spread{median: (values[last/2] + values[len(values)/2]) / 2, min: values[0], max: values[last]}
}

// Load reads a file of results. One that does not exist holds none.
func Load(path string) (Results, error) {
	results := Results{}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return results, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &results)
	}
	if err != nil {
		return nil, fmt.Errorf("read the results in %s: %w", path, err)
	}
	return results, nil
}

// Save puts a row into the file, and leaves its other rows as they are. A
// skipped row does not displace a measured one.
func Save(path, name string, row Row) error {
	results, err := Load(path)
	if err != nil {
		return err
	}
	if row.Skipped != "" && len(results[name].Series) > 0 {
		return nil
	}
	results[name] = row
	text, err := json.MarshalIndent(results, "", "\t")
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", append(text, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

type status string

const (
	met        status = "met"
	missed     status = "**missed**"
	failed     status = "**failed**"
	incomplete status = "incomplete" // met against the rivals that have a result, but not all have
	notRun     status = "not run"
)

type verdict struct {
	status   status
	evidence string
}

// judge compares the row's first client with the target.
func judge(target plan.Target, planned plan.Row, row Row) verdict {
	ours := row.series(planned.Clients[0].Name)
	switch {
	case ours.Failure != "":
		return verdict{failed, ours.Failure}
	case !ours.usable():
		return verdict{notRun, row.Skipped}
	}
	value := ours.spread(target.Figure.Of).median
	evidence := quantity(target.Figure, value, planned)
	if len(target.Rivals) == 0 {
		if roundTrip := millis(planned.RoundTrip()); target.Figure == plan.P99 && roundTrip > 0 {
			evidence += fmt.Sprintf(", %.2f round trips", value/roundTrip)
		}
		return verdict{reached(target, value, ours), evidence + "; the limit is " + quantity(target.Figure, target.Limit, planned)}
	}

	rivals, absent := rank(target, planned, row)
	if len(rivals) == 0 {
		return verdict{incomplete, evidence + "; no peer has a result"}
	}
	against := func(r rival) string {
		return fmt.Sprintf("%.2f × %s (%s)", value/r.value, r.Name, quantity(target.Figure, r.value, planned))
	}
	v := verdict{reached(target, value/rivals[0].value, ours), evidence + ", " + against(rivals[0])}
	if ordered := slices.IndexFunc(rivals, rival.KeepsOrder); ordered > 0 && planned.Clients[0].KeepsOrder() {
		v.evidence += "; of the peers that keep order, " + against(rivals[ordered])
	}
	if len(absent) > 0 {
		v.evidence += "; without " + strings.Join(absent, ", ")
		if v.status == met {
			v.status = incomplete
		}
	}
	return v
}

func reached(target plan.Target, value float64, ours Series) status {
	within := value < target.Limit
	if target.Figure == plan.RecordRate {
		within = value > target.Limit
	}
	if (within || value == target.Limit && !target.Strict) && !ours.behind() {
		return met
	}
	return missed
}

type rival struct {
	plan.Client
	value float64
}

// rank returns the target's rivals, best first, and the names of those without a result.
func rank(target plan.Target, planned plan.Row, row Row) (rivals []rival, absent []string) {
	for _, client := range planned.Clients {
		if client.Library == job.Saramapipe || !slices.Contains(target.Rivals, client.Library) {
			continue
		}
		if s := row.series(client.Name); s.usable() {
			rivals = append(rivals, rival{client, s.spread(target.Figure.Of).median})
		} else {
			absent = append(absent, client.Name)
		}
	}
	slices.SortFunc(rivals, func(a, b rival) int { return cmp.Compare(a.value, b.value) })
	if target.Figure == plan.RecordRate {
		slices.Reverse(rivals)
	}
	return rivals, absent
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// unit returns what a figure is multiplied by for display, and what it is then called.
func unit(figure plan.Figure, planned plan.Row) (float64, string) {
	switch {
	case figure == plan.CPU:
		return 1, "ns"
	case figure == plan.Allocations:
		return 1, "per record"
	case figure != plan.RecordRate:
		return 1, "ms"
	case planned.Broker == plan.Sink:
		return 1e-6, "M records/s"
	case planned.Load.Callers > 0:
		return 1, "records/s"
	}
	return float64(planned.Load.Size) / 1e6, "MB/s"
}

func quantity(figure plan.Figure, value float64, planned plan.Row) string {
	scale, name := unit(figure, planned)
	return number(value*scale) + " " + name
}

func number(value float64) string {
	switch {
	case value >= 300:
		return fmt.Sprintf("%.0f", value)
	case value >= 10:
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprintf("%.2f", value)
}

package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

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

// judge compares a client's median with the target.
func judge(target plan.Target, planned plan.Row, row Row) verdict {
	judged := cmp.Or(target.Client, planned.Clients[0])
	ours := row.series(judged.Name)
	switch {
	case ours.Failure != "":
		return verdict{failed, ours.Failure}
	case !ours.has(target.Figure):
		return verdict{notRun, row.Skipped}
	}
	value := ours.spread(target.Figure.Of).median
	evidence := quantity(target.Figure, value, planned)
	if target.WithinNoise {
		return judgeNoise(target.Figure, planned, row, ours)
	}
	if len(target.Rivals) == 0 && target.Against.Name == "" && !target.OfLink {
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
	if ordered := slices.IndexFunc(rivals, rival.KeepsOrder); ordered > 0 && judged.KeepsOrder() {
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

// judgeNoise applies [plan.Noise].
func judgeNoise(figure plan.Figure, planned plan.Row, row Row, ours Series) verdict {
	baseline, now := row.baseline(), ours.spread(figure.Of)
	evidence := quantity(figure, now.median, planned)
	if !baseline.has(figure) {
		return verdict{incomplete, evidence + "; the baseline has no result"}
	}
	then := baseline.spread(figure.Of)
	within := now.median <= (1+plan.Noise)*then.median
	if figure.MoreIsBetter() {
		within = now.median >= (1-plan.Noise)*then.median
	}
	evidence += fmt.Sprintf(", %.2f × %s (%s)", now.median/then.median, baseline.Client, quantity(figure, then.median, planned))
	if within && !ours.behind() {
		return verdict{met, evidence}
	}
	return verdict{missed, evidence}
}

func reached(target plan.Target, value float64, ours Series) status {
	within := value < target.Limit
	if target.Figure.MoreIsBetter() {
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
	if link := row.linkAlone(); target.OfLink && link.usable() {
		return []rival{{plan.Client{Name: link.Client}, link.spread(target.Figure.Of).median}}, nil
	}
	for _, client := range planned.Clients {
		if client != target.Against && !slices.Contains(target.Rivals, client.Library) {
			continue
		}
		if s := row.series(client.Name); s.has(target.Figure) {
			rivals = append(rivals, rival{client, s.spread(target.Figure.Of).median})
		} else {
			absent = append(absent, client.Name)
		}
	}
	slices.SortFunc(rivals, func(a, b rival) int { return cmp.Compare(a.value, b.value) })
	if target.Figure.MoreIsBetter() {
		slices.Reverse(rivals)
	}
	return rivals, absent
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// unit returns what a figure is multiplied by for display, and what it is then called.
func unit(figure plan.Figure, planned plan.Row) (float64, string) {
	switch figure {
	case plan.P50, plan.P99:
		return 1, "ms"
	case plan.CPU:
		return 1, "ns"
	case plan.BrokerCPU:
		return 1e-3, "µs"
	case plan.Allocations:
		return 1, "per record"
	case plan.RequestRate:
		return 1, "requests/s"
	case plan.StoredBytes:
		return 1, "B"
	case plan.Throttles, plan.Failed:
		return 1, string(figure)
	case plan.Unknown, plan.LinkShare:
		return 100, "%"
	case plan.SentRatio:
		return 1, "times"
	default:
		return rateUnit(planned)
	}
}

func rateUnit(planned plan.Row) (float64, string) {
	switch {
	case planned.Broker == plan.Sink:
		return 1e-6, "M records/s"
	case planned.Load.Transactional:
		return 1 / float64(planned.Load.Group), "transactions/s"
	case planned.Load.Callers > 0 || planned.Load.Group > 0:
		return 1, "records/s"
	}
	return float64(planned.Load.Size) / 1e6, "MB/s"
}

func quantity(figure plan.Figure, value float64, planned plan.Row) string {
	scale, name := unit(figure, planned)
	return digits(figure, value*scale) + " " + name
}

// digits leaves a count whole.
func digits(figure plan.Figure, value float64) string {
	if figure == plan.Throttles || figure == plan.Failed {
		return fmt.Sprintf("%.0f", value)
	}
	return number(value)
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

package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Recommendation is the setup to use.
type Recommendation struct {
	Setup
	Explanation string `json:"explanation"`
	// Go is the code that makes this setup, and empty if nothing is to change.
	Go string `json:"go"`
}

// storedShare is by how much stored bytes must differ to count.
const storedShare = 0.1

// choice narrows the columns down, and remembers why each one left.
type choice struct {
	left    []Measurement
	reasons map[Setup]string
}

// drop takes out each column for which there is a reason.
func (c *choice) drop(reason func(Measurement) string) {
	c.left = slices.DeleteFunc(c.left, func(m Measurement) bool {
		c.reasons[m.Setup] = reason(m)
		return c.reasons[m.Setup] != ""
	})
}

func (c *choice) least(figure func(Measurement) float64) Measurement {
	return slices.MinFunc(c.left, func(a, b Measurement) int { return cmp.Compare(figure(a), figure(b)) })
}

// choose applies the rule in the command's doc comment, and says why each other column but sarama's lost.
func (r Report) choose() (best Measurement, reasons map[Setup]string) {
	c := choice{left: r.all()[1:], reasons: map[Setup]string{}}
	if c.drop(r.objection); len(c.left) == 0 {
		return r.Producers[0], c.reasons
	}
	fastest := c.least(func(m Measurement) float64 { return m.P50 })
	c.drop(func(m Measurement) string {
		if behind := fastest.aheadIn(m); len(behind) > 0 {
			return "worse in " + behind[0].name + " than " + fastest.Label()
		}
		return ""
	})
	smallest := c.least(func(m Measurement) float64 { return m.StoredBytes })
	c.drop(func(m Measurement) string {
		if m.storesMoreThan(smallest) {
			return fmt.Sprintf("stores %.0f B a record, where %s stores %.0f B", m.StoredBytes, smallest.Label(), smallest.StoredBytes)
		}
		return ""
	})
	best = c.left[max(0, slices.IndexFunc(c.left, func(m Measurement) bool { return m.Name == Sarama }))]
	c.drop(func(m Measurement) string {
		if m.Setup == best.Setup {
			return ""
		}
		return "tied with the choice, and a tie goes to sarama and then to the left"
	})
	return best, c.reasons
}

func (m Measurement) storesMoreThan(other Measurement) bool {
	return m.StoredBytes > other.StoredBytes*(1+storedShare)
}

// objection says why a column is no candidate, if it is none.
func (r Report) objection(m Measurement) string {
	stock := r.Producers[0]
	switch stored, behind := ratio(m.StoredBytes, stock.StoredBytes), stock.aheadIn(m); {
	case len(behind) > 0:
		return "worse in " + behind[0].name + " than sarama"
	case !m.outruns(stock):
		return "not shown to be faster than sarama"
	case stored > r.Settings.MaxStored:
		return fmt.Sprintf("stores %.2f times sarama's bytes, where --max-stored allows %g", stored, r.Settings.MaxStored)
	case m.Throttles > 0 && stock.Throttles == 0:
		return "throttled, which sarama was not"
	}
	return ""
}

// looksBetter reports whether a reader of the table would ask why m lost.
func (m Measurement) looksBetter(best Measurement) bool {
	inBoth := math.Round(m.P50*10) < math.Round(best.P50*10) && math.Round(m.StoredBytes) < math.Round(best.StoredBytes)
	return inBoth || m.outruns(best) || best.storesMoreThan(m)
}

func (r Report) recommend() Recommendation {
	best, reasons := r.choose()
	lines := []string{r.advice(best)}
	for _, m := range r.all()[1:] {
		if m.looksBetter(best) {
			lines = append(lines, fmt.Sprintf("Not %s: %s.", m.Label(), reasons[m.Setup]))
		}
	}
	return Recommendation{Setup: best.Setup, Explanation: strings.Join(lines, "\n"), Go: r.goLines(best.Setup)}
}

func (r Report) advice(best Measurement) string {
	stock := r.Producers[0]
	if best.Setup == stock.Setup {
		if r.Verdict == cannotTell {
			return "Stay with sarama until a run can tell."
		}
		return "Stay with sarama: at an acceptable cost, nothing was shown to be faster."
	}
	action, changes := "Stay with sarama", []string{}
	if best.Name == Saramapipe {
		action, changes = "Turn saramapipe on", append(changes, "Prefer: "+best.Prefer)
	}
	if best.Sticky {
		changes = append(changes, "the sticky partitioner")
	}
	if best.NoLinger {
		changes = append(changes, "no linger")
	}
	return fmt.Sprintf("%s, with %s. Then %s %s", action, strings.Join(changes, " and "), best.speedAgainst(stock), best.CostAgainst(stock))
}

func (r Report) goLines(setup Setup) string {
	var lines []string
	if setup.Sticky {
		lines = append(lines, "cfg.Producer.Partitioner = saramapipe.NewStickyPartitioner")
	}
	if setup.NoLinger {
		lines = append(lines, "cfg.Producer.Flush.Frequency = 0")
	}
	if setup.Name == Saramapipe {
		fields := append([]string{"Enable: true", "Prefer: saramapipe." + setup.Prefer}, r.Settings.goFields()...)
		lines = append(lines,
			"pipe := saramapipe.Config{"+strings.Join(fields, ", ")+"}",
			fmt.Sprintf("producer, err := pipe.%[1]s(brokers, cfg) // was: sarama.%[1]s(brokers, cfg)", r.Settings.constructor()))
	}
	return strings.Join(lines, "\n")
}

func (t Tuning) goFields() (fields []string) {
	add := func(name string, value int) {
		if value != 0 {
			fields = append(fields, fmt.Sprintf("%s: %d", name, value))
		}
	}
	add("MaxInFlight", t.MaxInFlight)
	add("Connections", t.Connections)
	add("MaxBufferedBytes", t.MaxBufferedBytes)
	add("MaxRequestRate", t.MaxRequestRate)
	if t.EarlyUploads {
		fields = append(fields, "EarlyUploads: true")
	}
	return fields
}

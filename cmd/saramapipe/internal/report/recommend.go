package report

import (
	"fmt"
	"strings"
)

// Recommendation is the setup to use.
type Recommendation struct {
	Setup
	Explanation string `json:"explanation"`
	// Go is the code that makes this setup, and empty if nothing is to change.
	Go string `json:"go"`
}

// recommend starts from sarama and takes the others in turn. One replaces the choice
// so far if it is faster, or as fast and cheaper, and nothing rules it out.
func (r Report) recommend() Recommendation {
	all := r.all()
	stock, best := all[0], all[0]
	for _, m := range all[1:] {
		if r.objection(m) == "" && !stock.outruns(m) && !best.outruns(m) && (m.outruns(best) || m.undercuts(best) && !best.undercuts(m)) {
			best = m
		}
	}
	sentences := []string{advice(best, stock)}
	for _, m := range all[1:] {
		if objection := r.objection(m); objection != "" && m.outruns(best) && !best.outruns(m) {
			sentences = append(sentences, fmt.Sprintf("%s is faster, but %s.", m.Label(), objection))
		}
	}
	return Recommendation{Setup: best.Setup, Explanation: strings.Join(sentences, " "), Go: r.goLines(best.Setup)}
}

// undercuts reports whether m takes clearly fewer requests or stored bytes for a record.
func (m Measurement) undercuts(other Measurement) bool {
	return ratio(m.RequestRate, m.Rate)*clearRatio < ratio(other.RequestRate, other.Rate) || m.StoredBytes*clearRatio < other.StoredBytes
}

// objection says what rules a producer out, if anything does.
func (r Report) objection(m Measurement) string {
	stock := r.Producers[0]
	if stored := ratio(m.StoredBytes, stock.StoredBytes); stored > r.Settings.MaxStored {
		return fmt.Sprintf("stores %.2f times sarama's bytes, where --max-stored allows %g", stored, r.Settings.MaxStored)
	}
	if m.Throttles > 0 && stock.Throttles == 0 {
		return "was throttled, which sarama was not"
	}
	return ""
}

func advice(best, stock Measurement) string {
	if best.Setup == stock.Setup {
		return "Stay with sarama: at an acceptable cost, nothing else was clearly faster or cheaper."
	}
	action := "Stay with sarama, and use the sticky partitioner"
	if best.Name == Saramapipe {
		action = "Turn saramapipe on, with Prefer: " + best.Prefer
		if best.Sticky {
			action += " and the sticky partitioner"
		}
	}
	speed := "It is no faster, but cheaper."
	if best.outruns(stock) {
		speed = "Then " + best.speedAgainst(stock)
	}
	return action + ". " + speed + " " + best.CostAgainst(stock)
}

func (r Report) goLines(setup Setup) string {
	var lines []string
	if setup.Sticky {
		lines = append(lines, "cfg.Producer.Partitioner = saramapipe.NewStickyPartitioner")
	}
	if setup.Name == Saramapipe {
		fields := append([]string{"Enable: true", "Prefer: saramapipe." + setup.Prefer}, r.Settings.goFields()...)
		lines = append(lines,
			"pipe := saramapipe.Config{"+strings.Join(fields, ", ")+"}",
			"producer, err := pipe.NewAsyncProducer(brokers, cfg) // was: sarama.NewAsyncProducer(brokers, cfg)")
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

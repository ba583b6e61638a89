package report

import (
	"fmt"
	"slices"
)

// Smaller differences than these are common between two runs of one producer.
const (
	clearRatio = 1.15
	clearMS    = 1.0
	// The 99th percentile rests on few records, so it varies more.
	clearTailRatio = 1.5
	// Below this round trip there is little waiting for pipelining to hide.
	shortRoundTripMS = 2.0
)

const incomplete = "incomplete"

// outruns reports whether m is clearly ahead in rate, p50 or p99. Each of two
// producers can outrun the other.
func (m Measurement) outruns(other Measurement) bool {
	above := func(a, b, ratio float64) bool { return a > b*ratio && a-b > clearMS }
	return m.Rate > other.Rate*clearRatio || above(other.P50, m.P50, clearRatio) || above(other.P99, m.P99, clearTailRatio)
}

// speedAgainst describes the step from stock to m.
func (m Measurement) speedAgainst(stock Measurement) string {
	return fmt.Sprintf("p50 goes from %.1f to %.1f ms, p99 from %.1f to %.1f ms, and the rate from %.0f to %.0f records/s.",
		stock.P50, m.P50, stock.P99, m.P99, stock.Rate, m.Rate)
}

// CostAgainst describes what m costs the cluster beside sarama.
func (m Measurement) CostAgainst(stock Measurement) string {
	return fmt.Sprintf("It takes %.1f times sarama's requests and %.2f times its stored bytes.",
		ratio(m.RequestRate, stock.RequestRate), ratio(m.StoredBytes, stock.StoredBytes))
}

// judge returns the verdict as a word for programs and a sentence for people.
func (r Report) judge(faulty bool) (verdict, explanation string) {
	switch {
	case r.Interrupted:
		return incomplete, "No verdict: the run was interrupted."
	case faulty || slices.ContainsFunc(r.all(), func(m Measurement) bool { return m.Records == 0 }):
		return incomplete, "No verdict: records failed, or were not confirmed."
	}
	stock, pipe := r.Producers[0], r.Producers[1]
	better, worse, figures := pipe.outruns(stock), stock.outruns(pipe), pipe.speedAgainst(stock)
	switch {
	case better && worse:
		return "mixed", "Mixed with " + pipe.Label() + ": " + figures + " Try a longer --duration."
	case better:
		return "gain", pipe.Label() + " is faster here: " + figures + " " + pipe.CostAgainst(stock)
	case worse:
		return "loss", "No gain here, " + pipe.Label() + " was slower: " + figures + " " + r.whyNoGain()
	default:
		return "no gain", "No gain here with " + pipe.Label() + ". " + r.whyNoGain()
	}
}

func (r Report) whyNoGain() string {
	var roundTrip float64
	for _, l := range r.Leaders {
		roundTrip = max(roundTrip, l.RoundTripMS)
	}
	switch stock := r.Producers[0]; {
	case roundTrip < shortRoundTripMS:
		return fmt.Sprintf("The round trip is only %.1f ms, so there is little waiting for pipelining to hide.", roundTrip)
	case stock.P50 < roundTrip*clearRatio+clearMS:
		return fmt.Sprintf("At this rate sarama already takes about one round trip (%.1f ms), and no producer can take less.", roundTrip)
	default:
		return fmt.Sprintf("Records take longer than the round trip (%.1f ms) with both, which points to the brokers, a quota, --linger-ms, --prefer, bandwidth or this machine.", roundTrip)
	}
}

package report

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// Below this round trip there is little waiting for pipelining to hide.
const shortRoundTripMS = 2.0

// longestAdvised is the longest --duration that is worth a user's wait.
const longestAdvised = 10 * time.Minute

const (
	incomplete = "incomplete"
	cannotTell = "cannot tell"
)

// CostAgainst describes what m costs the cluster beside sarama.
func (m Measurement) CostAgainst(stock Measurement) string {
	return fmt.Sprintf("It takes %.1f times sarama's requests and %.2f times its stored bytes.",
		ratio(m.RequestRate, stock.RequestRate), ratio(m.StoredBytes, stock.StoredBytes))
}

// judge returns the verdict as a word for programs and a sentence for people.
func (r Report) judge(faulty bool) (verdict, explanation string) {
	unmeasured := func(m Measurement) bool { return m.Records == 0 }
	switch {
	case r.Interrupted:
		return incomplete, "No verdict: the run was interrupted."
	case faulty:
		return incomplete, "No verdict: records failed, or were not confirmed."
	case slices.ContainsFunc(r.all(), unmeasured):
		return incomplete, "No verdict: " + r.labels(unmeasured) + " never got through the records of the warm-up; " + r.howToKeepUp()
	}
	stock, pipe := r.Producers[0], r.Producers[1]
	better, worse, figures := pipe.outruns(stock), stock.outruns(pipe), pipe.speedAgainst(stock)
	switch {
	case better && worse:
		return "mixed", "Mixed with " + pipe.Label() + ": " + figures
	case better:
		return "gain", pipe.Label() + " is faster here: " + figures + " " + pipe.CostAgainst(stock)
	case worse:
		return "loss", "No gain here, " + pipe.Label() + " was slower: " + figures + " " + r.whyNoGain()
	case r.secondsToSettle(pipe) > 0:
		return cannotTell, "Cannot tell whether " + pipe.Label() + " is faster than sarama. " + r.howToTell(pipe)
	case !tail.settled(stock, pipe):
		return "no gain", "No difference that matters in p50 or rate with " + pipe.Label() + "; this sample does not settle p99. " + r.whyNoGain()
	default:
		return "no gain", "No difference that matters with " + pipe.Label() + ". " + r.whyNoGain()
	}
}

// secondsToSettle estimates the --duration that would tell m from sarama, and is 0 if this
// one has. It does not wait for p99, which a few stalls can leave open for hours.
func (r Report) secondsToSettle(m Measurement) float64 {
	stock := r.Producers[0]
	if m.outruns(stock) || stock.outruns(m) {
		return 0
	}
	var growth float64
	for _, e := range []measure{median, throughput} {
		if !e.settled(stock, m) {
			growth = max(growth, 2, e.growthToSettle(stock, m), ratio(recordsFor(50), min(stock.Records, m.Records)))
		}
	}
	return math.Ceil(growth*r.Settings.DurationSeconds/10) * 10
}

func (r Report) howToTell(m Measurement) string {
	seconds := r.secondsToSettle(m)
	// A backlog grows for as long as the run lasts.
	if fastest := max(r.Producers[0].Rate, m.Rate); float64(r.Rate)-fastest > throughput.margin(fastest) {
		return "Neither kept up with the load; " + r.howToKeepUp()
	}
	if seconds > longestAdvised.Seconds() {
		return fmt.Sprintf("That would take a --duration of over %.0f minutes: latency varies too much, as it does on a busy machine or with a long linger.", longestAdvised.Minutes())
	}
	return fmt.Sprintf("Run again with --duration %.0fs.", seconds)
}

func (r Report) howToKeepUp() string {
	if r.Settings.Callers > 0 {
		return "run again with a lower --rate, or raise --callers or --batch."
	}
	return "run again with a lower --rate."
}

func (r Report) whyNoGain() string {
	var roundTrip float64
	for _, l := range r.Leaders {
		roundTrip = max(roundTrip, l.RoundTripMS)
	}
	switch stock := r.Producers[0]; {
	case roundTrip < shortRoundTripMS:
		return fmt.Sprintf("The round trip is only %.1f ms, so there is little waiting for pipelining to hide.", roundTrip)
	case stock.P50 < roundTrip+2*median.margin(roundTrip):
		return fmt.Sprintf("At this rate sarama already takes about one round trip (%.1f ms), and no producer can take less.", roundTrip)
	case r.Settings.Callers == 1:
		return "One caller waits for each call before it makes the next, which leaves little to pipeline."
	default:
		return fmt.Sprintf("Records take longer than the round trip (%.1f ms) with both, which points to the brokers, a quota, --linger-ms, --prefer, bandwidth or this machine.", roundTrip)
	}
}

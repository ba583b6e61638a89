package main

import (
	"fmt"

	"github.com/saramapipe/saramapipe"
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

// judge returns the verdict as a word for programs and a sentence for people.
func (r report) judge(faulty bool) (verdict, explanation string) {
	switch {
	case r.Interrupted:
		return "incomplete", "No verdict: the run was interrupted."
	case faulty || r.Producers[0].Records == 0 || r.Producers[1].Records == 0:
		return "incomplete", "No verdict: records failed, or were not confirmed."
	}
	stock, pipe := r.Producers[0], r.Producers[1]
	above := func(a, b, ratio float64) bool { return a > b*ratio && a-b > clearMS }
	better := pipe.Rate > stock.Rate*clearRatio || above(stock.P50, pipe.P50, clearRatio) || above(stock.P99, pipe.P99, clearTailRatio)
	worse := stock.Rate > pipe.Rate*clearRatio || above(pipe.P50, stock.P50, clearRatio) || above(pipe.P99, stock.P99, clearTailRatio)
	figures := fmt.Sprintf("p50 goes from %.1f to %.1f ms, p99 from %.1f to %.1f ms, and the rate from %.0f to %.0f records/s.",
		stock.P50, pipe.P50, stock.P99, pipe.P99, stock.Rate, pipe.Rate)
	switch {
	case better && worse:
		return "mixed", "Mixed: " + figures + " Try a longer --duration."
	case better:
		return "gain", "saramapipe is faster here: " + figures
	case worse:
		return "loss", "No gain here, saramapipe was slower: " + figures + " " + r.whyNoGain()
	default:
		return "no gain", "No gain here. " + r.whyNoGain()
	}
}

func (r report) whyNoGain() string {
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
		return fmt.Sprintf("Records take longer than the round trip (%.1f ms) with both, which points to the brokers, a quota, linger.ms, bandwidth or this machine.", roundTrip)
	}
}

var limitAdvice = map[saramapipe.Limit]string{
	saramapipe.LimitWindow:   "its window was full, and the broker could take more; raise MaxInFlight",
	saramapipe.LimitBroker:   "records waited for the broker, its replication or the network",
	saramapipe.LimitBuffer:   "its buffer was full; raise MaxBufferedBytes",
	saramapipe.LimitThrottle: "the broker enforced a quota",
	saramapipe.LimitRetry:    "records waited for retries",
}

// limits describes what held the producers back, broker by broker.
func (r report) limits() []string {
	found := []string{}
	var partitions int
	for _, l := range r.Leaders {
		partitions += l.Partitions
	}
	for _, l := range r.Leaders {
		for _, m := range r.Producers {
			if advice, ok := limitAdvice[m.limits[l.ID]]; ok {
				found = append(found, fmt.Sprintf("Broker %d limited %s (%s): %s.", l.ID, m.Name, m.limits[l.ID], advice))
			}
		}
		inFlight := float64(r.Rate) * float64(r.Size) * float64(l.Partitions) / float64(partitions) * l.RoundTripMS / 1000
		const kafkaDefault = 102400
		switch {
		case l.ReceiveBuffer > 0 && inFlight > float64(l.ReceiveBuffer):
			found = append(found, fmt.Sprintf("Broker %d has socket.receive.buffer.bytes=%d, but this load needs %.0f bytes in flight. That caps each connection; raise it, or set it to -1.",
				l.ID, l.ReceiveBuffer, inFlight))
		case l.ReceiveBuffer == 0 && inFlight > kafkaDefault:
			found = append(found, fmt.Sprintf("Broker %d does not show its socket.receive.buffer.bytes. This load needs %.0f bytes in flight, more than Kafka's default of %d.",
				l.ID, inFlight, kafkaDefault))
		}
	}
	return found
}

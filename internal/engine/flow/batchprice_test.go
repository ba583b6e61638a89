package flow_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

func TestBatchPriceKeepsTheLogWithinItsBound(t *testing.T) {
	// A codec that spends 2 KB on learning the data, and then stores a tenth.
	stored := func(raw float64) float64 { return 61 + min(raw, 2000) + raw/10 }
	now, price := mono.Start, flow.BatchPrice{Compressed: true}
	for raw := 256; raw <= 1<<20; raw *= 2 {
		price.OnEncoded(raw, int(stored(float64(raw))), now)
	}
	for _, bytes := range []float64{10_000, 100_000, 1_000_000} {
		batches := float64(roundTrip) / float64(price.Gap(bytes, bytes/100, roundTrip, now))
		growth := batches * stored(bytes/batches) / stored(bytes)
		assert.InDelta(t, 1.4, growth, 0.05, "%v bytes in a round trip", bytes)
	}
	assert.Equal(t, roundTrip, price.Gap(100_000, 1000, roundTrip, now.Add(time.Hour)).Round(roundTrip),
		"sizes that old say nothing, so it starts from about sarama's batches")
}

func TestBatchPriceWithoutACodecIsTheHeader(t *testing.T) {
	var price flow.BatchPrice
	assert.Zero(t, price.Gap(100*1000, 100, roundTrip, 0), "records of 1 KB can afford a header each")
	assert.Positive(t, price.Gap(100*20, 100, roundTrip, 0), "those of 20 B cannot")
}

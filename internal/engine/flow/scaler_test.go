package flow

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

const (
	fullRequest = 1_000_000
	oneWindow   = 1.6e6 // bytes a second
)

// bulk drives a scaler with responses at even intervals, for a backlog on twelve partitions.
type bulk struct {
	scaler  Scaler
	sampler Sampler
	width   Width
	now     mono.Time
	widths  []Width // every one that was chosen

	backlog      Backlog
	roundTrip    time.Duration
	rate         func(Width) float64 // that the broker takes
	requestBytes func(Width) int
	offered      float64 // bytes a second
}

func newBulk(rate func(Width) float64) *bulk {
	return &bulk{
		scaler: Scaler{Base: 1, Timeout: 30 * time.Second}, width: Width{Conns: 1}, now: mono.Start,
		backlog:   Backlog{Max: Width{Conns: 12}, Partitions: 12, BatchBytes: fullRequest},
		roundTrip: 70 * time.Millisecond, rate: rate, requestBytes: func(Width) int { return fullRequest }, offered: math.Inf(1),
	}
}

// windows gives each connection a window of its own, on a link that carries so many.
func windows(link float64) func(Width) float64 {
	return func(w Width) float64 { return oneWindow * min(float64(max(w.Conns, w.Spares)), link) }
}

func (b *bulk) onOnePartition() *bulk {
	b.backlog = Backlog{Max: Width{Conns: 1, Spares: 15}, Partitions: 1, BatchBytes: fullRequest}
	return b
}

// run returns the widths that were chosen meanwhile.
func (b *bulk) run(length time.Duration) []Width {
	b.widths = nil
	for end := b.now.Add(length); b.now.Before(end); {
		b.respond()
		if b.width != (Width{Conns: 1}) && !b.scaler.ExpiresAt().After(b.now) {
			b.choose(b.scaler.Expire(b.width, b.now))
		}
	}
	return b.widths
}

func (b *bulk) respond() {
	conns, bytes, rate := b.width.Conns+b.width.Spares, b.requestBytes(b.width), b.rate(b.width)
	span := time.Duration(float64(bytes) / min(rate, b.offered) * float64(time.Second))
	busy := span * time.Duration(conns)
	response := Sample{Span: span, Responses: 1, Bytes: bytes, Records: 1, Busy: busy, Travelling: busy}
	if b.offered > rate {
		response.Backlogged = span
	}
	if b.width.Spares > 0 && b.backlog.BatchBytes > 0 {
		response.Uploaded = bytes
	}
	b.now = b.now.Add(span)
	seen := Broker{Width: b.width, RoundTrip: b.roundTrip, Backlog: func() Backlog { return b.backlog }}
	seen.Sample = b.sampler.Record(response, b.roundTrip, conns, b.now)
	b.choose(b.scaler.OnResponse(response, seen, b.now))
}

func (b *bulk) choose(w Width) {
	if w != b.width {
		b.width, b.widths = w, append(b.widths, w)
		b.sampler.Restart()
	}
}

func conns(counts ...int) (widths []Width) {
	for _, n := range counts {
		widths = append(widths, Width{Conns: n})
	}
	return widths
}

func TestStepsThatHelpFollowEachOtherAndStay(t *testing.T) {
	b := newBulk(windows(100))
	assert.Equal(t, conns(4, 12), b.run(2*time.Second))
	assert.Empty(t, b.run(time.Hour))
}

func TestAStepStaysOnlyIfItGainsEnough(t *testing.T) {
	for link, want := range map[float64][]Width{1: conns(4, 1), 1.15: conns(4, 1), 1.3: conns(4, 12, 4), 4.5: conns(4, 12, 4), 5.5: conns(4, 12)} {
		assert.Equal(t, want, newBulk(windows(link)).run(MinHold+5*time.Second), "a link of %v windows", link)
	}
}

func TestAStepThatHarmsEndsSoon(t *testing.T) {
	b := newBulk(func(w Width) float64 { return oneWindow / math.Sqrt(float64(w.Conns)) })
	assert.Equal(t, conns(4, 1), b.run(6*time.Second))
}

func TestTrialsThatFailGrowRarerUpToABound(t *testing.T) {
	b := newBulk(windows(1))
	assert.Len(t, b.run(maxHoldoff), 2*5)
	b.run(time.Hour)
	b.rate = windows(100)
	b.run(maxHoldoff + MinHold)
	assert.Equal(t, 12, b.width.Conns)
}

func TestALoadThatEndsInATrialDoesNotLengthenTheWait(t *testing.T) {
	b := newBulk(windows(100))
	for range 5 {
		b.offered = math.Inf(1)
		require.Equal(t, conns(4), b.run(time.Second))
		b.offered = oneWindow * 3 / 4
		require.Equal(t, conns(1), b.run(MinHold+10*time.Second))
	}
}

func TestALoadWithoutABacklogGetsNoStep(t *testing.T) {
	b := newBulk(windows(100))
	b.offered = 0.99 * oneWindow
	assert.Empty(t, b.run(time.Hour))
}

func TestAWindowThatIsStillOpeningIsNotMeasured(t *testing.T) {
	b := newBulk(nil)
	began := b.now
	b.rate = func(Width) float64 {
		return min(oneWindow*math.Exp2(float64(b.now.Sub(began))/float64(2*b.roundTrip)), 1000*oneWindow)
	}
	assert.Equal(t, conns(4, 1), b.run(20*time.Second), "the link's own growth is no gain of the step")
}

func TestSmallerRequestsCountOnlyIfTheyAreQuicker(t *testing.T) {
	shrinking := func(w Width) int { return fullRequest / min(w.Conns, 2) }

	behindWindows := newBulk(windows(100))
	behindWindows.requestBytes = shrinking
	assert.Equal(t, conns(4, 12), behindWindows.run(MinHold))

	// Each request waits for the same queue, whatever its size.
	inAFleet := newBulk(func(w Width) float64 { return oneWindow * float64(w.Conns*shrinking(w)) / fullRequest })
	inAFleet.requestBytes = shrinking
	assert.Equal(t, conns(4, 1), inAFleet.run(MinHold))
}

func TestAStepLastsWhileTheLoadNeedsIt(t *testing.T) {
	b := newBulk(windows(100))
	b.run(time.Minute)
	b.offered = 2 * oneWindow
	assert.Equal(t, conns(4), b.run(5*time.Minute))
	b.offered = oneWindow / 2
	assert.Equal(t, conns(1), b.run(2*MinHold))
}

func TestARateFromASlowSpellDoesNotStandForEver(t *testing.T) {
	b := newBulk(func(w Width) float64 { return windows(100)(w) / 5 })
	b.offered = oneWindow / 2
	require.Equal(t, conns(4), b.run(time.Minute))
	b.rate = windows(100)
	assert.Equal(t, conns(1), b.run(maxHoldoff))
}

func TestASteadyLoadLosesOnlyOneStepToANewMeasurement(t *testing.T) {
	b := newBulk(windows(100))
	b.offered = 6 * oneWindow
	require.Equal(t, conns(4, 12), b.run(time.Minute))
	assert.Equal(t, conns(4, 12), b.run(maxHoldoff))
}

func TestUploadsPauseForANewMeasurementLessAndLessOften(t *testing.T) {
	b := newBulk(windows(9)).onOnePartition()
	climb := []Width{{Conns: 1, Spares: 3}, {Conns: 1, Spares: 15}}
	assert.Equal(t, climb, b.run(50*time.Second))
	assert.Equal(t, append(conns(1), climb...), b.run(2*time.Minute))
}

func TestUploadsEndWhenTheBacklogHasNoFullBatches(t *testing.T) {
	b := newBulk(windows(9)).onOnePartition()
	b.run(10 * time.Second)
	b.backlog.BatchBytes = 0
	assert.Equal(t, conns(1), b.run(10*time.Second))
}

func TestNoStepRisksTheTimeout(t *testing.T) {
	for _, b := range []*bulk{newBulk(windows(100)), newBulk(windows(100)).onOnePartition()} {
		b.scaler.Timeout = 2 * time.Second
		assert.Empty(t, b.run(time.Minute))
	}
}

func TestTheLeastRoundTrip(t *testing.T) {
	const short, long = time.Millisecond, time.Second
	var least LeastRoundTrip
	now := mono.Start
	note := func(after, rtt time.Duration) time.Duration {
		now = now.Add(after)
		least.Note(rtt, now)
		return least.Get(now)
	}
	assert.Zero(t, least.Get(now))
	assert.Equal(t, short, note(0, short))
	assert.Equal(t, short, note(5*time.Minute, long), "one slow request")
	for range MinHold / time.Second {
		note(time.Second, long)
	}
	assert.Equal(t, long, least.Get(now), "a longer route")
	assert.Equal(t, short, note(0, short))
	assert.Zero(t, least.Get(now.Add(maxHoldoff+time.Second)))
}

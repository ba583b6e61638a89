package faultnet

import (
	"io"
	"math"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

func sample(count int, every time.Duration, of func(time.Duration) time.Duration) []time.Duration {
	values := make([]time.Duration, count)
	for i := range values {
		values[i] = of(time.Duration(i) * every)
	}
	return values
}

func quantile(values []time.Duration, share float64) float64 {
	return float64(slices.Sorted(slices.Values(values))[int(share*float64(len(values)))])
}

// correlation is Pearson's, of the logarithms.
func correlation(a, b []time.Duration) float64 {
	var x, y, xx, yy, xy float64
	for i := range a {
		p, q := math.Log(float64(a[i])), math.Log(float64(b[i]))
		x, y, xx, yy, xy = x+p, y+q, xx+p*p, yy+q*q, xy+p*q
	}
	n := float64(len(a))
	return (n*xy - x*y) / math.Sqrt((n*xx-x*x)*(n*yy-y*y))
}

func TestDriftIsLogNormalAndMovesBetweenIndependentDraws(t *testing.T) {
	const draws, every = 10_000, time.Second
	c := Conditions{Drift: Drift{every, LogNormal{10 * ms, 0.8}}}
	way := func(arrival func(time.Duration) time.Duration, offset time.Duration) []time.Duration {
		return sample(draws, every, func(at time.Duration) time.Duration { return arrival(at+offset) - at - offset })
	}
	out := way(c.toBroker, 0)
	assert.InEpsilon(t, float64(10*ms), quantile(out, 0.5), 0.05)
	assert.InEpsilon(t, float64(10*ms)*math.Exp(0.8*2.326), quantile(out, 0.99), 0.1)
	assert.InDelta(t, (out[0]+out[1])/2, way(c.toBroker, every/2)[0], 1)

	reseeded := c
	reseeded.Seed++
	for name, other := range map[string][]time.Duration{
		"the next draw": way(c.toBroker, every), "the way back": way(c.toClient, 0), "another seed": way(reseeded.toBroker, 0),
	} {
		assert.InDelta(t, 0, correlation(out, other), 0.05, name)
	}
}

func TestADetourComesAndGoes(t *testing.T) {
	for sent, want := range map[time.Duration]time.Duration{
		0: 30 * ms, 1900 * ms: 30 * ms, 2000 * ms: 80 * ms, 3900 * ms: 80 * ms, 4100 * ms: 30 * ms, 6100 * ms: 80 * ms,
		4010 * ms: 45 * ms, // behind what took the detour
	} {
		assert.Equal(t, want, Stepping.Least(sent), sent)
	}
}

func TestEachPeriodHasOneStallWithAHeavyTail(t *testing.T) {
	const periods, every, shortest = 1000, time.Second, 20 * ms
	c := Conditions{Stalls: Stalls{every, shortest}}
	lengths := sample(periods, every, func(from time.Duration) time.Duration {
		return slices.Max(sample(int(every/ms), ms, func(at time.Duration) time.Duration { return c.Least(from + at) }))
	})
	assert.InDelta(t, shortest, slices.Min(lengths), float64(ms))
	assert.InEpsilon(t, float64(4*shortest), quantile(lengths, 7.0/8), 0.2)
	assert.InDelta(t, every/2, slices.Max(lengths), float64(ms))
}

func TestNothingOvertakes(t *testing.T) {
	for _, profile := range Profiles() {
		for profile.Seed = range 3 {
			arrivals := sample(20_000, ms, func(sent time.Duration) time.Duration { return sent + profile.Least(sent) })
			assert.True(t, slices.IsSorted(arrivals), profile.Name)
		}
		assert.True(t, profile.Varies(), profile.Name)
	}
}

// exchange sends a request at each of the times, on a virtual clock, to a broker that answers at once.
// It returns how long each took.
func exchange(t *testing.T, conditions Conditions, streaming bool, request kmsg.Request, times []time.Duration) (took []time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		link := newLink(conditions, streaming)
		defer link.Close()
		client, near := net.Pipe()
		far, broker := net.Pipe()
		link.relay("broker", near, far, nil)
		go func() {
			for id := byte(0); ; id++ {
				if _, err := serverwire.ReadFrame(broker, nil, serverwire.MaxSize); err != nil {
					return
				}
				_, _ = broker.Write([]byte{0, 0, 0, 4, 0, 0, 0, id})
			}
		}()

		time.Sleep(1234 * ms)
		link.Restart()
		start := time.Now()
		go func() {
			for id, at := range times {
				time.Sleep(time.Until(start.Add(at)))
				_, _ = client.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, int32(id)))
			}
		}()
		for _, at := range times {
			_, err := io.CopyN(io.Discard, client, 8)
			require.NoError(t, err)
			took = append(took, time.Since(start)-at)
		}
	})
	return took
}

var produce = &kmsg.ProduceRequest{Version: 9, Acks: -1}

func TestEveryClientMeetsTheSameDelays(t *testing.T) {
	for _, profile := range Profiles() {
		for _, gap := range []time.Duration{23 * ms, 1100 * ms} {
			if profile.Flush.Serial && gap < time.Second {
				continue // These would wait for each other.
			}
			count := int(5 * time.Second / gap)
			times, want := sample(count, gap, func(at time.Duration) time.Duration { return at }), sample(count, gap, profile.Least)
			for _, streaming := range []bool{false, true} {
				assert.Equal(t, want, exchange(t, profile.Conditions, streaming, produce, times), "%s, every %v", profile.Name, gap)
			}
		}
	}
}

func TestAFlushServesRequestsTogetherOrOneAtATime(t *testing.T) {
	times := []time.Duration{0, 100 * ms, 300 * ms}
	for _, streaming := range []bool{false, true} {
		c := Conditions{RoundTrip: 10 * ms, Flush: Flush{Every: 250 * ms, Upload: LogNormal{Median: 200 * ms}}}
		assert.Equal(t, []time.Duration{455 * ms, 355 * ms, 405 * ms}, exchange(t, c, streaming, produce, times))
		c.Flush.Serial = true
		assert.Equal(t, []time.Duration{455 * ms, 605 * ms, 655 * ms}, exchange(t, c, streaming, produce, times))
		assert.Equal(t, []time.Duration{10 * ms, 10 * ms, 10 * ms}, exchange(t, c, streaming, kmsg.NewPtrMetadataRequest(), times))
	}
}

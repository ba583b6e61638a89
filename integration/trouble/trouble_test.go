package trouble_test

import (
	"flag"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/assert"
)

var seeds = flag.Int("seeds", mixedSchedules+outageSchedules, "the number of schedules")

func TestMain(m *testing.M) {
	metrics.NewMeter().Stop() // The first meter starts a goroutine for good, which must not be in a bubble.
	m.Run()
}

// tolerance is the time of one attempt: a round trip, a backoff and a lookup. Two
// producers that retry alike can still be out of step by that much when a fault ends.
// A lookup is slow, or is itself retried, only in a schedule with a fault that does that.
func (s schedule) tolerance() time.Duration {
	lookup, lookups := s.roundTrip, 1
	for _, f := range s.faults {
		lookup = max(lookup, s.roundTrip+f.delay)
		if f.kind == lostLeader || s.outage {
			lookups = 1 + s.lookupRetries
		}
	}
	return s.roundTrip + s.backoff + time.Duration(lookups)*lookup + time.Duration(lookups-1)*s.lookupBackoff
}

// breaches names where our results are worse than sarama's by more than the tolerance:
//   - A partition fails more records than in sarama, beyond those sent to it in that time.
//   - A record that sarama delivers has its result later by more than that.
//   - A record that both fail has it later by more than that for each attempt that
//     Retry.Max allows. sarama often gives up before the user's retries are spent.
//
// To deliver a record that sarama fails is never a breach.
func breaches(s schedule, theirs, ours [records]result) (found []string) {
	tolerance := s.tolerance()
	var extraFailures [partitions]int
	latest, excess := 0, time.Duration(0)
	for i := range records {
		allowed := tolerance
		if ours[i].err != nil {
			extraFailures[i%partitions]++
		}
		if theirs[i].err != nil {
			extraFailures[i%partitions]--
			if ours[i].err == nil {
				continue
			}
			allowed *= time.Duration(1 + s.retries)
		}
		if over := ours[i].at - theirs[i].at - allowed; over > excess {
			latest, excess = i, over
		}
	}
	if excess > 0 {
		found = append(found, fmt.Sprintf("record %d is %v too late: %v, against %v", latest, excess, ours[latest], theirs[latest]))
	}
	for partition, extra := range extraFailures {
		if allowed := 1 + int(tolerance/(recordGap*partitions)); extra > allowed {
			found = append(found, fmt.Sprintf("partition %d fails %d records more, where %d are tolerated", partition, extra, allowed))
		}
	}
	return found
}

func failures(results [records]result) (count int) {
	for _, r := range results {
		if r.err != nil {
			count++
		}
	}
	return count
}

// phases is how often a schedule that shows a breach is run, each time with its faults a
// little later. Which requests the edge of a fault catches is luck, and so is the order of
// sarama's goroutines, which can change its failures fivefold. A producer that is worse
// shows it in every phase, or in many schedules.
const phases = 12

func TestNoRecordFailsOrWaitsWhereSaramasWouldNot(t *testing.T) {
	var repeated atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d schedules needed another phase", repeated.Load())
		assert.LessOrEqual(t, int(repeated.Load()), max(*seeds/10, 1), "too many to be luck")
	})
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			for phase := range phases {
				s := newSchedule(seed).inPhase(phase)
				theirs, ours := run(t, s, false), run(t, s, true)
				found := breaches(s, theirs, ours)
				t.Logf("%v; tolerance %v; sarama fails %d, we fail %d; breaches: %q", s, s.tolerance(), failures(theirs), failures(ours), found)
				if len(found) == 0 {
					return
				}
				if phase == 0 {
					repeated.Add(1)
				}
			}
			t.Error("worse than sarama in every phase")
		})
	}
}

func TestEachKindOfBreachIsNoticed(t *testing.T) {
	s := schedule{roundTrip: 10 * time.Millisecond, backoff: 80 * time.Millisecond, retries: 1}
	var good, failed, late, failedLate [records]result
	for i := range 4 {
		failed[i*partitions].err = io.EOF
		failedLate[i*partitions] = result{201 * time.Millisecond, io.EOF}
	}
	late[0].at = 101 * time.Millisecond
	assert.Len(t, breaches(s, good, failed), 1)
	assert.Len(t, breaches(s, good, late), 1)
	assert.Len(t, breaches(s, failed, failedLate), 1)
	assert.Empty(t, breaches(s, failed, late))
	assert.Empty(t, breaches(s, failed, failed))
}

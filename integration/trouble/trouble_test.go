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

var (
	seeds     = flag.Int("seeds", mixedSchedules+outageSchedules, "the number of schedules")
	allPhases = flag.Bool("all-phases", false, "also go on with a schedule whose first phase has no breach, as make trouble does")
)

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

// toleratedFailures is the records that a partition is sent within the tolerance.
func (s schedule) toleratedFailures() int { return 1 + int(s.tolerance()/(recordGap*partitions)) }

// breaches names where our results are worse than sarama's by more than is tolerated:
//   - A partition fails more records than in sarama.
//   - A record that sarama delivers has its result later.
//
// When a record fails that sarama fails too is no breach, nor is it one to deliver that record.
func breaches(s schedule, theirs, ours [records]result) (found []string) {
	tolerance := s.tolerance()
	var extraFailures [partitions]int
	latest, excess := 0, time.Duration(0)
	for i := range records {
		if ours[i].err != nil {
			extraFailures[i%partitions]++
		}
		if theirs[i].err != nil {
			extraFailures[i%partitions]--
			continue
		}
		if over := ours[i].at - theirs[i].at - tolerance; over > excess {
			latest, excess = i, over
		}
	}
	if excess > 0 {
		found = append(found, fmt.Sprintf("record %d is %v too late: %v, against %v", latest, excess, ours[latest], theirs[latest]))
	}
	for partition, extra := range extraFailures {
		if allowed := s.toleratedFailures(); extra > allowed {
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

// phases is how many times a schedule can be run, each time with its faults a little later. Which
// requests the edge of a fault catches is luck, and so is the order of sarama's goroutines, which
// can change its failures fivefold. A producer that is worse shows it in most phases, or in many schedules.
const phases = 12

// inMostPhases runs phases until it is known whether more than half of them breach.
func inMostPhases(isBreached func(phase int) bool) bool {
	var breached, clean int
	for breached <= phases/2 && clean < phases-phases/2 {
		if isBreached(breached + clean) {
			breached++
		} else {
			clean++
		}
	}
	return breached > phases/2
}

func TestNoRecordFailsOrWaitsWhereSaramasWouldNot(t *testing.T) {
	var suspects atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d schedules have a breach in their first phase", suspects.Load())
		assert.LessOrEqual(t, int(suspects.Load()), max(*seeds/20, 1), "too many to be luck")
	})
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			isBreached := func(phase int) bool {
				s := newSchedule(seed).inPhase(phase)
				theirs, ours := run(t, s, false), run(t, s, true)
				found := breaches(s, theirs, ours)
				t.Logf("%v; tolerance %v; sarama fails %d, we fail %d; breaches: %q", s, s.tolerance(), failures(theirs), failures(ours), found)
				return len(found) > 0
			}
			suspect := isBreached(0)
			if suspect {
				suspects.Add(1)
			} else if !*allPhases {
				return
			}
			if inMostPhases(func(phase int) bool { return phase == 0 && suspect || phase > 0 && isBreached(phase) }) {
				t.Error("worse than sarama in most phases")
			}
		})
	}
}

func TestAMajorityOfPhasesDecides(t *testing.T) {
	for pattern, want := range map[string]bool{
		"XXXXXXX.....": true, ".....XXXXXXX": true, "X.XX.XX.XX.X": true,
		"XXXXXX......": false, "......XXXXXX": false, "............": false,
	} {
		assert.Equal(t, want, inMostPhases(func(phase int) bool { return pattern[phase] == 'X' }), pattern)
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
	assert.Empty(t, breaches(s, failed, failedLate))
	assert.Empty(t, breaches(s, failed, late))
	assert.Empty(t, breaches(s, failed, failed))
}

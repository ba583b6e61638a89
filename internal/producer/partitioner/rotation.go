package partitioner

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

const (
	// A record is late once it has waited lateFactor times what the quickest broker
	// takes, plus graceTime. The factor allows for a wait behind one batch, and the
	// rest for noise where round trips are short.
	lateFactor = 2
	graceTime  = 10 * time.Millisecond
	// tolerance is how far a partition's load may be from the mean before that is made up for.
	tolerance = 0.02
	// slackTurns is how many batches may lie between two loads on top of that. While
	// loads are small, making up for each batch would hold records back.
	slackTurns = 8
	// loadMemory is the time in which a load fades to 1/e.
	loadMemory = 30 * time.Second
	// surveyGap is the least time between two readings of all queues.
	surveyGap = 100 * time.Millisecond
)

// rotation gives partitions turns of one batch each. It goes round, so the next one
// is that whose last batch is oldest.
//
// Batches differ in size, and a slow broker's are the largest. So turns are only as
// regular as even loads allow, where
//
//	load = bytes * max(1, its broker's latency / lateAfter)
//
// A partition that holds a late record loses its turn, and does not make it up.
type rotation struct {
	partitions []int32 // the list that the ring was made from
	// ring has each broker's partitions in a row: a broker that has been idle is sent
	// the first record at once and alone, so a change of broker costs a batch.
	ring      []member
	totalLoad float64

	current   int // in ring
	turnStart mono.Time
	turnBytes int
	usualTurn float64 // bytes, over about the last round

	surveyed  mono.Time
	lateAfter time.Duration
	leastLoad float64 // of the partitions that held no late record
}

type member struct {
	partition, broker int32
	load              float64
	slowness          float64 // the load of one byte
}

// queues returns the state of a partition's queue.
type queues func(partition int32) engine.QueueState

// pick returns the partition for a record of the given size. The list is not
// empty, and is never changed.
func (r *rotation) pick(partitions []int32, size int, now mono.Time, state queues) int32 {
	if r.adopt(partitions) || !r.fits(size, now, state) {
		r.nextTurn(now, state)
	}
	r.turnBytes += size
	return r.ring[r.current].partition
}

// adopt follows the list, and reports whether it has changed. A new partition
// starts at the mean load, or it would get every turn until it had caught up.
func (r *rotation) adopt(partitions []int32) (changed bool) {
	same := sameList(partitions, r.partitions)
	if r.partitions = partitions; same {
		return false
	}
	loads, mean := map[int32]float64{}, 0.0
	if len(r.ring) > 0 {
		r.endTurn()
		mean = r.meanLoad()
	}
	for _, m := range r.ring {
		loads[m.partition] = m.load
	}
	r.ring = make([]member, len(partitions))
	for i, partition := range partitions {
		load, known := loads[partition]
		if !known {
			load = mean
		}
		r.ring[i] = member{partition: partition, load: load}
	}
	// Producers that send little must not all begin with the same partition.
	r.current, r.surveyed = rand.N(len(r.ring)), 0
	return true
}

// sameList is quick for a list that has not been replaced. a is not empty.
func sameList(a, b []int32) bool { return len(a) == len(b) && (&a[0] == &b[0] || slices.Equal(a, b)) }

// fits reports whether the turn's batch still takes the record. One that was opened
// later, by a record with a key, is another.
func (r *rotation) fits(size int, now mono.Time, state queues) bool {
	queue := state(r.ring[r.current].partition)
	return size <= queue.Room && !queue.Opened.After(r.turnStart) && now.Sub(r.turnStart) <= r.lateAfter
}

func (r *rotation) meanLoad() float64 { return r.totalLoad / float64(len(r.ring)) }

func (r *rotation) addLoad(m *member, load float64) {
	m.load += load
	r.totalLoad += load
}

func (r *rotation) endTurn() {
	m := &r.ring[r.current]
	r.addLoad(m, float64(r.turnBytes)*m.slowness)
	r.usualTurn += (float64(r.turnBytes) - r.usualTurn) / float64(len(r.ring))
	r.turnBytes = 0
}

func (r *rotation) nextTurn(now mono.Time, state queues) {
	r.endTurn()
	if now.Sub(r.surveyed) >= surveyGap {
		r.survey(now, state)
	}
	r.current, r.turnStart = r.next(now, state), now
}

func (r *rotation) isLate(queue engine.QueueState, now mono.Time) bool {
	return !queue.Oldest.IsZero() && now.Sub(queue.Oldest) > r.lateAfter
}

// next returns the first partition in the ring that is not ahead of the mean and could
// send at once. It begins with the current one only if that is behind. Failing that it
// returns the best candidate, and if all hold late records, simply the next.
func (r *rotation) next(now mono.Time, state queues) int {
	mean, first := r.meanLoad(), r.current+1
	limit := (1+2*tolerance)*r.leastLoad + slackTurns*r.usualTurn
	best, found := candidate{index: first % len(r.ring)}, false
	if r.ring[r.current].load < (1-tolerance)*mean {
		first = r.current
	}
	for step := range r.ring {
		i := (first + step) % len(r.ring)
		m, queue := &r.ring[i], state(r.ring[i].partition)
		if r.isLate(queue, now) {
			r.addLoad(m, max(mean-m.load, 0))
			continue
		}
		c := candidate{index: i, excess: max(m.load-limit, 0), held: max(queue.HeldUntil.Sub(now), 0), load: m.load}
		if c.excess == 0 && c.held == 0 && c.load <= (1+tolerance)*mean {
			return i
		}
		if !found || c.isBetter(best) {
			best, found = c, true
		}
	}
	return best.index
}

// candidate is a partition that could have the next turn.
type candidate struct {
	index int
	// excess is its load beyond (1 + 2*tolerance) * least load + slackTurns * usual turn.
	excess float64
	held   time.Duration
	load   float64
}

// isBetter puts latency before even loads, until they have parted too far.
func (c candidate) isBetter(than candidate) bool {
	return cmp.Or(cmp.Compare(c.excess, than.excess), cmp.Compare(c.held, than.held), cmp.Compare(c.load, than.load)) < 0
}

// survey fades the loads, orders the ring, and compares the brokers. A broker is
// slow only as far as its quickest partition is later than another's slowest, so
// that one late batch makes no equal broker look slow.
func (r *rotation) survey(now mono.Time, state queues) {
	type span struct{ least, most time.Duration }
	latencies, fade := map[int32]span{}, 1.0
	if !r.surveyed.IsZero() {
		fade = math.Exp(-float64(now.Sub(r.surveyed)) / float64(loadMemory))
	}
	r.surveyed, r.totalLoad, r.leastLoad = now, 0, math.Inf(1)
	for i := range r.ring {
		m := &r.ring[i]
		queue := state(m.partition)
		m.broker, m.load = queue.Broker, m.load*fade
		r.totalLoad += m.load
		if !r.isLate(queue, now) {
			r.leastLoad = min(r.leastLoad, m.load)
		}
		if s := latencies[m.broker]; queue.Latency > 0 {
			latencies[m.broker] = span{min(cmp.Or(s.least, queue.Latency), queue.Latency), max(s.most, queue.Latency)}
		}
	}

	var quickest time.Duration
	for _, s := range latencies {
		quickest = min(cmp.Or(quickest, s.most), s.most)
	}
	r.lateAfter = lateFactor*quickest + graceTime
	for i := range r.ring {
		r.ring[i].slowness = max(1, float64(latencies[r.ring[i].broker].least)/float64(r.lateAfter))
	}

	current := r.ring[r.current].partition
	slices.SortFunc(r.ring, func(a, b member) int {
		return cmp.Or(cmp.Compare(a.broker, b.broker), cmp.Compare(a.partition, b.partition))
	})
	r.current = slices.IndexFunc(r.ring, func(m member) bool { return m.partition == current })
}

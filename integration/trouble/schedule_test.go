package trouble_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

const (
	topic      = "orders"
	nodes      = 3
	partitions = 4 // so one node leads two
	// The load is open-loop, and takes the partitions in turn.
	records   = 300
	recordGap = 10 * time.Millisecond

	// Of each run of this many seeds, the last ones also have the whole cluster go down.
	mixedSchedules, outageSchedules = 200, 20
)

type faultKind int

const (
	brokerError  faultKind = iota // a partition responds with an error code
	lostLeader                    // a partition has no leader, and then another
	slowLookups                   // Metadata responses are late
	refusedDials                  // a node drops its connections and takes no new ones
	faultKinds
)

type fault struct {
	kind        faultKind
	from, until time.Duration
	target      int32 // a partition, or for refusedDials a node
	code        sarama.KError
	delay       time.Duration
}

func (f fault) String() string {
	what := [...]string{
		brokerError:  fmt.Sprintf("partition %d responds with code %d", f.target, int16(f.code)),
		lostLeader:   fmt.Sprintf("partition %d has no leader", f.target),
		slowLookups:  fmt.Sprintf("lookups take %v more", f.delay),
		refusedDials: fmt.Sprintf("node %d refuses dials", f.target),
	}
	return fmt.Sprintf("%v to %v: %s", f.from, f.until, what[f.kind])
}

// schedule is all that one seed decides.
type schedule struct {
	roundTrip              time.Duration
	retries, lookupRetries int
	backoff, lookupBackoff time.Duration
	idempotent, outage     bool
	faults                 []fault
}

func (s schedule) String() string {
	return fmt.Sprintf("round trip %v, retries %d of %v, lookup retries %d of %v, idempotent %t, %v",
		s.roundTrip, s.retries, s.backoff, s.lookupRetries, s.lookupBackoff, s.idempotent, s.faults)
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newSchedule(seed int) schedule {
	const ms = time.Millisecond
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	s := schedule{
		roundTrip: oneOf(r, 2*ms, 20*ms, 70*ms),
		retries:   oneOf(r, 0, 1, 3, 3, 5, 10), backoff: oneOf(r, 10*ms, 100*ms, 100*ms, 250*ms),
		lookupRetries: oneOf(r, 0, 1, 3, 3), lookupBackoff: oneOf(r, 50*ms, 250*ms),
	}
	s.idempotent = s.retries > 0 && r.IntN(4) == 0
	for range 1 + r.IntN(3) {
		f := fault{kind: faultKind(r.IntN(int(faultKinds))), target: r.Int32N(partitions)}
		// The odd microsecond keeps a fault's edges apart from the producers' timers.
		f.from = time.Duration(r.IntN(2000))*ms + time.Microsecond
		f.until = f.from + oneOf(r, 0, 50*ms, 200*ms, 500*ms, 1200*ms, 4000*ms) + time.Duration(r.IntN(50))*ms
		switch f.kind {
		case brokerError:
			f.code = oneOf(r, sarama.ErrNotEnoughReplicas, sarama.ErrNotLeaderForPartition, sarama.ErrRequestTimedOut,
				sarama.ErrKafkaStorageError, sarama.ErrUnknownTopicOrPartition, sarama.ErrTopicAuthorizationFailed, sarama.ErrUnknown)
		case slowLookups:
			f.delay = oneOf(r, 100*ms, 400*ms)
		case refusedDials:
			f.target %= nodes
		default:
		}
		s.faults = append(s.faults, f)
	}
	if s.outage = seed%(mixedSchedules+outageSchedules) >= mixedSchedules; s.outage {
		first := s.faults[0]
		for node := range int32(nodes) {
			s.faults = append(s.faults, fault{kind: refusedDials, from: first.from, until: first.until, target: node})
		}
		s.faults = s.faults[1:]
	}
	return s
}

// inPhase moves the faults by a part of the time after which the load and its requests repeat.
func (s schedule) inPhase(phase int) schedule {
	shift := time.Duration(phase) * max(s.roundTrip, recordGap*partitions) / phases
	s.faults = slices.Clone(s.faults)
	for i := range s.faults {
		s.faults[i].from += shift
		s.faults[i].until += shift
	}
	return s
}

func (s schedule) config() *sarama.Config {
	conf := sarama.NewConfig()
	conf.Producer.RequiredAcks, conf.Producer.Return.Successes = sarama.WaitForAll, true
	conf.Producer.Partitioner = sarama.NewManualPartitioner
	conf.Producer.Retry.Max, conf.Producer.Retry.Backoff = s.retries, s.backoff
	conf.Metadata.Retry.Max, conf.Metadata.Retry.Backoff = s.lookupRetries, s.lookupBackoff
	if s.idempotent {
		conf.Producer.Idempotent, conf.Net.MaxOpenRequests = true, 1
	}
	return conf
}

package engine_test

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/internal/testkit/timeline"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// eventLimit is far beyond what any run needs that is getting somewhere.
const eventLimit = 30_000

// world is one run: a user, the engine in a shell like the producer's, a network and a model cluster.
type world struct {
	timeline.Timeline
	dice
	plan plan

	engine  *engine.Engine[*record]
	effects engine.Effects[*record]
	tickAt  mono.Time
	links   map[*engine.Conn[*record]]*link
	control control

	personality *kafkamodel.Personality
	brokers     []*broker
	topics      []*topic
	streams     []*stream // every partition of every topic
	storm       storm
	user        user
	txn         transactor

	readDenied  bool
	someExpired bool // a record has had all of its DeliveryTimeout, or as an upload all but a round trip

	reached   [pathKinds]bool
	violation string           // the first broken promise
	trace     *strings.Builder // nil unless wanted
}

// simulate runs one seed. Tracing does not alter the run.
func simulate(seed uint64, trace *strings.Builder) *world {
	w := &world{dice: dice{rand.New(rand.NewPCG(seed, 0))}, trace: trace, links: map[*engine.Conn[*record]]*link{}}
	w.plan = newPlan(w.dice)
	w.plan.chooseGapless(dice{rand.New(rand.NewPCG(seed, 1))})
	w.tracef("%v", &w.plan)
	w.run()
	return w
}

func (w *world) run() {
	defer func() {
		if cause := recover(); cause != nil {
			w.violatef("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	w.engine = engine.New[*record](w.plan.options)
	if w.plan.options.Transactional {
		w.txn.coordinator = kafkamodel.NewCoordinator(1, w.plan.protocol == txn.Implicit)
	}
	w.personality = w.plan.personality.model(w.dice)
	w.buildCluster()
	w.startControl()
	w.startReading()
	w.storm.budget = w.plan.faultBudget
	w.startUser()
	w.settle()

	// Whatever happened, the producer must work once the cluster does.
	w.heal()
	w.refreshAll()
	w.settle()
	w.resumeAll()
	w.sendLastRecords()
	w.settle()

	for _, s := range w.streams {
		w.auditLogs(s)
	}
}

// settle runs until nothing is left to happen. No periodic event exists that could make up for a missed wake-up.
func (w *world) settle() {
	for w.violation == "" && w.Step() {
		if w.Made > eventLimit {
			w.violatef("livelock: still busy after %d events", eventLimit)
		}
	}
	for _, s := range w.streams {
		if s.pending > 0 {
			w.violatef("hang: %d records have no result: %v", s.pending, s.partition)
		}
	}
	if w.txn.flushing {
		w.violatef("hang: the transaction cannot end")
	}
}

// collect carries out the effects of the engine call that has just returned.
func (w *world) collect() {
	fx := &w.effects
	w.engine.Collect(fx)
	for _, event := range fx.Events {
		for _, s := range w.streams {
			if event.Kind == engine.EventEpochBump && s.topic.name == event.Topic && s.index == event.Partition {
				s.eachPending(func(r *record) { r.epochEnded = true })
			}
		}
	}
	for _, result := range fx.Results {
		w.receive(result)
		clear(result.Records)
		w.engine.Recycle(result.Records)
	}
	for _, conn := range fx.Wake {
		w.After(0, w.link(conn).pump)
	}
	for _, conn := range fx.Close {
		if w.link(conn).takeBack() {
			continue
		}
		w.reach(pathClosedConn)
		if l := w.link(conn); (len(l.awaiting) > 0 || l.encoding != nil) && !l.socket.hungUp {
			w.violatef("%v is retired while in use", l)
		}
		w.After(0, w.link(conn).closeIfIdle)
	}
	for _, read := range fx.Reads {
		w.read(read)
	}
	if fx.Refresh {
		w.requestRefresh()
	}
	for _, backoff := range fx.Backoffs {
		w.reach(pathAskedBackoff)
		w.After(w.upTo(w.plan.rtt/4), func() {
			w.engine.SetBackoff(backoff, w.plan.backoff, w.Now())
			w.collect()
		})
	}
	if fx.InitProducerID && !w.plan.options.Transactional {
		w.requestProducerID()
	}
	if fx.Unnumbered {
		w.reach(pathUnnumbered)
		w.reachIf(pathFallback, w.plan.personality == refusesEveryID)
	}
	if !fx.TickAt.IsZero() {
		w.resetTimer(fx.TickAt)
	}
	if w.plan.options.Transactional {
		w.advanceTransaction(fx.InitProducerID)
	}
}

func (w *world) resetTimer(due mono.Time) {
	w.tickAt = due
	w.At(due, func() {
		if w.tickAt == due {
			w.tickAt = 0
			w.engine.Tick(w.Now())
			w.collect()
		}
	})
}

// roundTrips returns a random time of up to n round trips.
func (w *world) roundTrips(n int) time.Duration { return w.upTo(time.Duration(n) * w.plan.rtt) }

func (w *world) tracef(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%11.3fms  %s\n", w.Elapsed.Seconds()*1000, fmt.Sprintf(format, args...))
	}
}

func (w *world) violatef(format string, args ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, args...)
		w.tracef("VIOLATION %s", w.violation)
	}
}

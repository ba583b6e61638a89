package producer

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/cluster"
	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/producer/advice"
	"github.com/saramapipe/saramapipe/internal/producer/buffer"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/producer/partitioner"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// The engine's types, for the producer's messages.
type (
	engineConn    = engine.Conn[message.Message]
	engineRequest = engine.Request[message.Message]
	engineBackoff = engine.Backoff[message.Message]
	engineResult  = engine.Result[message.Message]
)

// loop is a producer's event loop. It has no goroutine: each event runs on its caller's under
// mu, and then carries out the engine's effects. Its methods are in this file, loop_network.go,
// loop_txn.go, gapless.go and snapshot.go. Others reach what mu guards through event and askTxn.
//
// Whatever takes mu unlocks it by a defer on the next line. The methods named ...Locked expect it
// held. Nothing under mu blocks, does I/O or runs the user's code. Log lines are only queued.
//
// Locks are taken in this order, and docs/contributing/architecture.md lists them all:
//
//	transactor.calls       -> loop.mu
//	partitioner's topic.mu -> loop.mu
//	loop.mu -> cluster.Directory.mu, cluster.Queue.mu, a connection's own
type loop struct {
	settings  *Settings
	directory *cluster.Directory
	observer  *observer
	control   *cluster.Control
	follower  *clientFollower // nil unless the user has supplied a client
	// startRead begins a goroutine that makes a read, and ends it with an event.
	startRead func(*cluster.Queue, engine.Read)
	// route takes on records that were left in line and are now admitted. It ends with append.
	route func([]partitioner.Entry)

	// These wake the goroutines that do what the loop must not.
	metadataWanted, producerIDWanted, coordinatorWanted syncx.Signal
	// inputBusy says that the latest burst from an AsyncProducer's Input had several messages.
	inputBusy atomic.Bool

	mu       sync.Mutex // guards the fields below
	engine   *engine.Engine[message.Message]
	effects  engine.Effects[message.Message]  // scratch
	timer    *time.Timer                      // for the engine's next deadline
	topics   []*engine.Topic[message.Message] // by the router's number
	conns    map[*engineConn]*produceConn
	buffer   *buffer.Account     // but for AddOnCredit
	admitted []partitioner.Entry // empty between events
	lastFull mono.Time           // when a sender last found the buffer full
	results  resultQueues
	flushers int  // callers who wait for results, and so end the linger
	closed   bool // takes no more messages
	offline  bool // opens no more connections

	rotations *partitioner.Rotations // of the sticky partitioner
	advisor   *advice.Advisor

	txn *txn.State // nil without a transactional ID
	// unsentFailed says that the failed transaction's unsent records have been failed.
	unsentFailed bool
	// drained, if set, is closed once EndTxn would overtake no request.
	drained chan struct{}
}

func newLoop(s *Settings, opts engine.Options, directory *cluster.Directory) *loop {
	l := &loop{
		settings:          s,
		directory:         directory,
		observer:          &observer{log: s.Log},
		control:           cluster.NewControl(s.Connect, directory, s.IdleTimeout),
		metadataWanted:    syncx.NewSignal(),
		producerIDWanted:  syncx.NewSignal(),
		coordinatorWanted: syncx.NewSignal(),
		engine:            engine.New[message.Message](opts),
		conns:             map[*engineConn]*produceConn{},
		rotations:         partitioner.NewRotations(s.Sarama.RackID, s.Log),
		buffer:            buffer.NewAccount(s.MaxBufferedBytes),
	}
	l.advisor = advice.New(advice.Settings{Sarama: s.Sarama, Engine: &s.Engine, MaxBufferedBytes: s.MaxBufferedBytes, IdleTimeout: s.IdleTimeout})
	l.timer = time.AfterFunc(math.MaxInt64, l.tick)
	return l
}

// event runs change under the lock, with the present time, and then settles.
func (l *loop) event(change func(now mono.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := mono.Now()
	change(now)
	l.settleLocked(now)
}

// settleLocked ends each event that may have changed the engine or failed the transaction.
func (l *loop) settleLocked(now mono.Time) {
	if l.engine.HasEffects() {
		l.runEffectsLocked()
	}
	if l.txn != nil {
		l.settleTxnLocked(now)
	}
}

func (l *loop) runEffectsLocked() {
	fx := &l.effects
	l.engine.Collect(fx)

	l.observer.effects(fx)
	if len(fx.Results) > 0 {
		l.reportLocked(fx.Results...)
		clear(fx.Results)
	}
	if !l.offline {
		for _, conn := range fx.Wake {
			l.connLocked(conn).broker.Wake()
		}
		for _, conn := range fx.Close {
			l.conns[conn].broker.Reconnect(protocol.ErrIdle)
		}
		if len(fx.Backoffs) > 0 {
			go l.askBackoffFuncs(slices.Clone(fx.Backoffs))
		}
		for _, read := range fx.Reads {
			l.startRead(&l.connLocked(l.engine.ConnOf(read)).queue, read)
		}
		if !fx.TickAt.IsZero() {
			l.timer.Reset(fx.TickAt.Sub(mono.Now()))
		}
	}
	if fx.Refresh {
		l.metadataWanted.Notify()
	}
	if fx.InitProducerID && l.txn != nil {
		l.txn.SequenceGap() // The epoch can change only between transactions.
	} else if fx.InitProducerID {
		l.producerIDWanted.Notify()
	}
}

// reportLocked queues results for the deliverer.
func (l *loop) reportLocked(results ...engineResult) {
	if l.txn != nil {
		for i := range results {
			if err := results[i].Err; err != nil {
				l.txn.MessageFailed(err)
			}
		}
	}
	l.results.add(results)
}

func (l *loop) tick() {
	l.event(func(now mono.Time) { l.engine.Tick(now) })
}

// askBackoffFuncs is a goroutine that gets each backoff's length from the user's
// function, without the lock.
func (l *loop) askBackoffFuncs(backoffs []engineBackoff) {
	for _, backoff := range backoffs {
		policy := l.settings.produceRetry
		if backoff.Lookup {
			policy = l.settings.metadataRetry
		}
		length := policy.Delay(backoff.Retry)
		l.event(func(now mono.Time) { l.engine.SetBackoff(backoff, length, now) })
	}
}

// admit charges a burst's records to the buffer, up to the first that must wait or go alone,
// and then they must be passed to append.
//
// If the buffer is full, admit instead returns ErrBufferFull, or puts the first in line.
// Either way it ends the linger, since lingering records may be all that fills it.
func (l *loop) admit(burst []partitioner.Entry, full whenFull) (admitted int, waiter *lineWait, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.buffer.RevokeCredit() // so that nobody else takes the room that is seen here
	err = l.refusalLocked()
	for ; err == nil && admitted < len(burst) && l.buffer.HasRoom(); admitted++ {
		e := &burst[admitted]
		if admitted > 0 && e.Alone {
			break
		}
		e.Message.Group = l.buffer.Add(e.Cost)
	}
	if admitted > 0 {
		if l.txn == nil { // Otherwise each message has to find its transaction open.
			l.buffer.GrantCredit()
		}
		return admitted, nil, nil
	}
	now := mono.Now()
	switch {
	case err != nil:
	case full == waitInLine:
		l.lastFull, waiter = now, &lineWait{ended: make(chan struct{})}
		waiter.place = l.buffer.Wait(burst[0].Cost, waiter.end)
	case full == leaveInLine:
		l.lastFull = now
		l.leaveInLineLocked(burst[0].Record)
	default:
		l.lastFull, err = now, engine.ErrBufferFull
		l.engine.EndLinger(now)
	}
	l.updateFlushingLocked(now)
	return 0, waiter, err
}

func (l *loop) leaveInLineLocked(r message.Record) {
	l.buffer.Wait(r.Cost, func(group *buffer.FlushGroup, err error) {
		if err != nil {
			r.Message.Done(r.Message.Source, err)
			return
		}
		e := partitioner.Entry{Record: r}
		e.Message.Group = group
		l.admitted = append(l.admitted, e)
	})
}

// room returns the bytes that the buffer has left.
func (l *loop) room() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settings.MaxBufferedBytes - l.buffer.Bytes()
}

// refusalLocked returns why no message is taken now, or nil. A transaction that is
// being committed fails by that refusal.
func (l *loop) refusalLocked() error {
	switch {
	case l.closed:
		return sarama.ErrShuttingDown
	case l.txn != nil && !l.txn.IsOpen():
		l.txn.MessageRefused()
		return sarama.ErrTransactionNotReady
	}
	return nil
}

// serveWaitersLocked follows each event that may have made room, or closed the producer.
func (l *loop) serveWaitersLocked() {
	if l.buffer.Waiting() == 0 || !l.buffer.HasRoom() && !l.closed {
		return
	}
	if err := l.refusalLocked(); err != nil {
		l.buffer.RefuseWaiters(err)
	}
	if l.buffer.AdmitWaiters(); len(l.admitted) > 0 {
		go l.route(l.admitted)
		l.admitted = make([]partitioner.Entry, 0, len(l.admitted))
	}
	l.lastFull = mono.Now()
	l.updateFlushingLocked(l.lastFull)
}

// stopWaiting takes a sender out of the line, unless its turn has just come.
func (l *loop) stopWaiting(waiter *buffer.Waiter, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.buffer.Refuse(waiter, cause)
	l.updateFlushingLocked(mono.Now())
}

// adjustCost corrects what the buffer is charged.
func (l *loop) adjustCost(delta int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.buffer.Adjust(delta)
	l.serveWaitersLocked()
}

// append hands admitted records to the engine, or reports their failures.
//
// The time of acceptance also serves as the time of this event, since reading the
// clock is much of a record's cost. For a record that has waited for its topic's
// partitions, that time lies in the past by the length of the wait.
func (l *loop) append(entries []partitioner.Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range entries {
		l.appendLocked(&entries[i])
	}
	l.settleLocked(entries[0].Accepted)
}

func (l *loop) appendLocked(e *partitioner.Entry) {
	msg, gapless := e.Message.Source, l.settings.Engine.Gapless
	if !gapless && e.Err == nil {
		e.Err = e.Fault
	}
	if e.Err == nil && e.Among != nil {
		msg.Partition = l.rotations.Pick(e, l.topicLocked(e).QueueState)
	}
	if gapless {
		l.appendGaplessLocked(e)
		return
	}
	if e.Err == nil && l.txn != nil {
		e.Err = l.joinTxnLocked(msg, e.Accepted)
	}
	if e.Err == nil {
		l.engine.Append(l.topicLocked(e).Partition(msg.Partition), &e.Record, e.Accepted)
	} else {
		l.reportLocked(engineResult{Records: []message.Record{e.Record}, Err: e.Err})
	}
}

// topicLocked finds a routed record's topic without looking its name up again.
func (l *loop) topicLocked(e *partitioner.Entry) *engine.Topic[message.Message] {
	if missing := e.TopicNumber + 1 - len(l.topics); missing > 0 {
		l.topics = append(l.topics, make([]*engine.Topic[message.Message], missing)...)
	}
	msg, topic := e.Message.Source, l.topics[e.TopicNumber]
	if topic == nil || topic.Name() != msg.Topic { // The user's partitioner has had the message.
		topic = l.engine.Topic(msg.Topic)
		l.topics[e.TopicNumber] = topic
	}
	return topic
}

// takeResults returns a queue's results, and keeps empty for the next ones.
func (l *loop) takeResults(q *resultQueue, empty []engineResult) (results []engineResult) {
	l.mu.Lock()
	defer l.mu.Unlock()
	results, q.results = q.results, empty[:0]
	return results
}

// addResultQueue returns the queue of all results, or the second time that of the failures.
func (l *loop) addResultQueue() *resultQueue {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.results.addQueue()
}

// release frees what delivered messages have held.
func (l *loop) release(d *delivered) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.buffer.Remove(d.group, d.messages, d.bytes)
	for _, records := range d.slices {
		l.engine.Recycle(records)
	}
	l.serveWaitersLocked()
}

// admittedSoFar returns what to await for the callbacks of all messages admitted so far.
func (l *loop) admittedSoFar() *buffer.FlushGroup {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buffer.Flush()
}

// beginFlush suspends the linger until endFlush.
func (l *loop) beginFlush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addFlushersLocked(+1)
}

func (l *loop) endFlush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addFlushersLocked(-1)
}

func (l *loop) addFlushersLocked(delta int) {
	now := mono.Now()
	if l.flushers == 0 {
		l.engine.Push(now)
	}
	l.flushers += delta
	l.updateFlushingLocked(now)
}

// updateFlushingLocked suspends the linger while anyone waits for results or for room.
func (l *loop) updateFlushingLocked(now mono.Time) {
	l.engine.SetFlushing(l.flushers+l.buffer.Waiting() > 0, now)
	l.settleLocked(now)
}

// beginClose ends the linger for good, and has a partition that makes no progress
// give up its whole queue after one retry budget. Messages are still admitted.
func (l *loop) beginClose() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.engine.BeginClose()
	l.addFlushersLocked(+1)
}

// stopAdmitting refuses further messages, and those that wait for room.
func (l *loop) stopAdmitting() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.buffer.RevokeCredit()
	l.serveWaitersLocked()
	l.settleLocked(mono.Now())
}

// abort fails every record, present and future.
func (l *loop) abort() {
	l.event(func(now mono.Time) { l.engine.Abort(sarama.ErrShuttingDown, now) })
}

// goOffline stops the timer and returns the connections, for the caller to close.
// No other is opened afterwards.
func (l *loop) goOffline() []*produceConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offline = true
	l.timer.Stop()
	return slices.Collect(maps.Values(l.conns))
}

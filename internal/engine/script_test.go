package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/internal/testkit/timeline"
)

const (
	ms      = time.Millisecond
	backoff = 100 * ms

	outOfOrder = kafkamodel.OutOfOrderSequenceNumber
	duplicate  = kafkamodel.DuplicateSequenceNumber
	notWritten = kafkamodel.NotEnoughReplicas
	timedOut   = kafkamodel.RequestTimedOut
	forbidden  = kafkamodel.TopicAuthorizationFailed
)

// script plays the shell and the broker by hand. Its records are single letters, so that a batch reads as a word.
// Its methods concern partition 0 of topic "a", whose leader is broker 0 unless a test moves it.
type script struct {
	*engine.Engine[string]
	t   *testing.T
	now mono.Time

	sequencing engine.Sequencing
	partition  *engine.Partition[string]
	conn       *engine.Conn[string] // the last one woken
	requests   []*engine.Request[string]
	results    []string
	lastErr    error // of the latest result
	tickAt     mono.Time
	wantsID    bool
	effects    engine.Effects[string]
	reads      []engine.Read // that await their response

	topicID [16]byte
	leader  engine.Leader
	mayRead bool
	noRead  error
	age     time.Duration // of the timestamps of new records
}

// newScript starts with a route and no producer ID. By default a batch holds one record, and the log is not read.
func newScript(t *testing.T, adjust ...func(*engine.Options)) *script {
	t.Helper()
	options := engine.Options{
		Conns: 1, MaxInFlight: 32, RequestTimeout: time.Hour, Prefer: flow.LowLatency, MaxBatchBytes: 2 * recordSize, MaxRequestBytes: 1 << 20, Retries: 3,
		NoReadBack: errDisabled, AllReplicas: true, ReplicationTimeout: time.Second,
		Backoff:       func(int) time.Duration { return backoff },
		LookupBackoff: func(int) time.Duration { return backoff },
	}
	for _, f := range adjust {
		f(&options)
	}
	s := &script{Engine: engine.New[string](options), t: t, sequencing: options.Sequencing, now: timeline.Start, topicID: [16]byte{1}}
	s.partition = s.Partition("a", 0)
	s.refresh()
	return s
}

// newWarmScript goes on to a producer ID, an open window, and one record acknowledged at offset 0.
func newWarmScript(t *testing.T, adjust ...func(*engine.Options)) *script {
	t.Helper()
	s := newScript(t, adjust...)
	if s.sequencing != engine.SequenceNever {
		s.setProducerID()
	}
	s.SetFlushing(true, s.now)
	s.append("w")
	s.SetFlushing(false, s.now)
	s.sends("w")
	s.ack(0)
	s.reports("w@0")
	s.conn.SetFlow(fixedWindow(32))
	return s
}

func retries(n int) func(*engine.Options) { return func(o *engine.Options) { o.Retries = n } }

func bigBatches(o *engine.Options) { o.MaxBatchBytes = 1 << 20 }

func (s *script) collect() {
	s.Collect(&s.effects)
	s.wantsID = s.wantsID || s.effects.InitProducerID
	for _, result := range s.effects.Results {
		s.results, s.lastErr = append(s.results, describe(result)), result.Err
	}
	s.reads = append(s.reads, s.effects.Reads...)
	for _, conn := range s.effects.Wake {
		s.conn = conn
	}
	if !s.effects.TickAt.IsZero() {
		s.tickAt = s.effects.TickAt
	}
}

// describe gives "ab@7" for a success, "ab!" for a failure and "ab?" for one that is maybe written.
func describe(result engine.Result[string]) string {
	switch {
	case result.Err == nil:
		return fmt.Sprintf("%s@%d", word(result.Records), result.Offset)
	case result.MaybeWritten:
		return word(result.Records) + "?"
	}
	return word(result.Records) + "!"
}

func word(records []engine.Record[string]) (letters string) {
	for _, r := range records {
		letters += r.Message
	}
	return letters
}

func (s *script) setProducerID() {
	s.SetProducerID(engine.ProducerID{ID: 7}, s.now)
	s.collect()
}

func (s *script) append(letters string) { s.appendTo(s.partition, letters) }

func (s *script) appendTo(p *engine.Partition[string], letters string) {
	for _, letter := range letters {
		r := engine.Record[string]{Message: string(letter), Size: recordSize, Cost: recordSize, Timestamp: timeline.Timestamp(s.now.Add(-s.age))}
		s.Append(p, &r, s.now)
		s.collect()
	}
}

func (s *script) refresh() {
	s.MarkAllStale()
	s.endRefresh(s.BeginRefresh(s.now))
}

// endRefresh reports the script's leader for partitions 0 and 1, and broker 9 for partition 2.
func (s *script) endRefresh(r engine.Refresh) {
	report := engine.TopicMetadata{ID: s.topicID, MayRead: s.mayRead, NoRead: s.noRead, Leaders: map[int32]engine.Leader{0: s.leader, 1: s.leader, 2: {Broker: 9}}}
	s.Refreshed(r, []engine.TopicMetadata{report}, s.now)
	s.collect()
}

// wait lets time pass, and ticks when the engine has asked for it.
func (s *script) wait(d time.Duration) {
	end := s.now.Add(d)
	for !s.tickAt.IsZero() && !s.tickAt.After(end) {
		s.now, s.tickAt = s.tickAt, 0
		s.Tick(s.now)
		s.collect()
	}
	s.now = end
}

// next returns the next request that needs no response first, waiting out the pace, or nil.
func (s *script) next() *engine.Request[string] {
	if s.conn == nil {
		return nil
	}
	request, askAt := s.Next(s.conn, s.now)
	if request == nil && s.HasEffects() {
		s.collect()
	}
	if request == nil && !askAt.IsZero() {
		s.wait(askAt.Sub(s.now))
		return s.next()
	}
	return request
}

// sends requires all that can be sent now to be these batches, and returns their headers.
func (s *script) sends(want string) (headers []engine.BatchHeader) {
	s.t.Helper()
	var sent []string
	for request := s.next(); request != nil; request = s.next() {
		for _, a := range request.Batches {
			sent, headers = append(sent, word(a.Records)), append(headers, a.Header)
		}
		s.requests = append(s.requests, request)
		s.OnEncoded(request, s.now)
		s.collect()
	}
	require.Equal(s.t, want, strings.Join(sent, " "), "batches sent; %v", s.partition)
	return headers
}

// stream appends records and requires each to leave at once.
func (s *script) stream(letters string) []engine.BatchHeader {
	s.t.Helper()
	s.append(letters)
	return s.sends(strings.Join(strings.Split(letters, ""), " "))
}

// reports requires the results since its last call to be these.
func (s *script) reports(want string) {
	s.t.Helper()
	require.Equal(s.t, want, strings.Join(s.results, " "), "results; %v", s.partition)
	s.results = nil
}

func (s *script) respond(response kafkamodel.Response) {
	request := s.requests[0]
	s.requests = s.requests[1:]
	s.OnResponse(request, []engine.PartitionResponse{decode(response)}, 0, s.now)
	s.collect()
}

// ack answers the oldest requests with a success each.
func (s *script) ack(offsets ...int64) {
	for _, offset := range offsets {
		s.respond(kafkamodel.Response{Offset: offset})
	}
}

// refuse answers the oldest requests with an error each.
func (s *script) refuse(codes ...kafkamodel.Code) {
	for _, code := range codes {
		s.respond(kafkamodel.Response{Code: code, Offset: -1})
	}
}

// cut loses the connection, and waits out the backoff and the refresh.
func (s *script) cut() {
	for _, request := range s.requests {
		s.OnLost(request, errConnectionLost, true, s.now)
	}
	s.requests = nil
	s.OnDisconnected(s.conn, false, s.now)
	s.collect()
	s.recover()
}

func (s *script) recover() {
	s.wait(backoff)
	s.refresh()
}

// refusedPass requires a resend pass of these batches, and refuses each as out of order.
func (s *script) refusedPass(oldest, others string) {
	s.t.Helper()
	s.sends(oldest)
	s.refuse(outOfOrder)
	for range s.sends(others) {
		s.refuse(outOfOrder)
	}
}

func batchHeader(epoch int16, sequence int32) engine.BatchHeader {
	return engine.BatchHeader{ProducerID: engine.ProducerID{ID: 7, Epoch: epoch}, Sequence: sequence}
}

var unnumbered = engine.BatchHeader{ProducerID: engine.ProducerID{ID: -1, Epoch: -1}, Sequence: -1}

package engine_test

import (
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
)

// This file is the shell's and the broker's side of reading the log.

var (
	errNoRead   = errors.New("no READ")
	errDisabled = errors.New("reading is turned off")
)

// permission is whether the producer's principal may read.
type permission uint8

const (
	mayRead permission = iota
	mayOnlyWrite
	losesRead // at some moment of the run
	readsNever
	hangsUpOnFetch // a proxy that lists READ all the same
)

func (w *world) startReading() {
	w.readDenied = w.plan.permission == mayOnlyWrite
	if w.plan.permission == losesRead {
		w.After(w.roundTrips(30), func() {
			w.tracef("FAULT the principal loses READ")
			w.readDenied = true
			for _, s := range w.streams {
				s.expose(unread)
			}
		})
	}
}

func (w *world) stream(topic string, index int32) *stream {
	return w.streams[slices.IndexFunc(w.streams, func(s *stream) bool { return s.topic.name == topic && s.index == index })]
}

func (w *world) read(read engine.Read) {
	w.tracef("read from broker %d: probe=%t %d partitions", read.Broker, read.Probe, len(read.Partitions))
	for _, asked := range read.Partitions {
		w.checkRead(read, w.stream(asked.Topic, asked.Partition))
	}
	cluster := w.control.cluster
	w.After(w.plan.rtt/2+w.roundTrips(1)+w.upTo(read.Wait), func() {
		lost := w.Elapsed < w.brokers[read.Broker].downUntil || cluster != w.control.cluster || w.loseRead()
		for i, asked := range read.Partitions {
			read.Partitions[i].Response = w.serveRead(read, asked, lost)
		}
		w.After(w.plan.rtt/2, func() {
			for _, asked := range read.Partitions {
				w.tracef("read of %s/%d from %d: %+v", asked.Topic, asked.Partition, asked.Offset, asked.Response)
				w.noteRead(read, w.stream(asked.Topic, asked.Partition), asked, asked.Response)
			}
			w.engine.OnRead(read, w.Now())
			w.collect()
		})
	})
}

func (w *world) checkRead(read engine.Read, s *stream) {
	switch {
	case w.plan.permission == readsNever:
		w.violatef("%v is read although that is turned off", s)
	case w.plan.permission == mayOnlyWrite && !slices.ContainsFunc(read.Partitions, func(p engine.ReadPartition) bool { return p.Authorize }):
		w.violatef("%v is sent a Fetch that is denied", s)
	case !read.Probe && !slices.ContainsFunc(s.records, func(r *record) bool { return r.result == nil && r.maybeWritten }):
		w.violatef("%v is searched although no batch is in doubt", s)
	}
}

func (w *world) loseRead() bool {
	if !w.plan.allows[lostResponses] || w.storm.budget == 0 || !w.percent(10) {
		return false
	}
	w.storm.budget--
	return true
}

func (w *world) serveRead(read engine.Read, asked engine.ReadPartition, lost bool) engine.ReadResponse {
	s := w.stream(asked.Topic, asked.Partition)
	switch {
	case w.readDenied && !lost:
		return engine.ReadResponse{Failure: engine.ReadRefused, Err: errNoRead}
	case lost || w.plan.permission == hangsUpOnFetch:
		return engine.ReadResponse{Failure: engine.ReadUnanswered, Err: errConnectionLost}
	}
	if log := s.model().Log; w.Elapsed >= s.unreplicatedUntil && w.Elapsed >= s.refusesUntil && w.percent(70) {
		log.Replicate()
	} else if w.plan.version < 37 && w.percent(50) {
		log.Expose()
	}
	fetched := s.topic.live.Fetch(read.Broker, s.index, asked.Offset, pick(w.dice, 1, 4, 100, 100))
	switch fetched.Code {
	case kafkamodel.None:
	case kafkamodel.OffsetOutOfRange:
		return engine.ReadResponse{Failure: engine.ReadInconclusive, Err: sarama.KError(fetched.Code)}
	default:
		return engine.ReadResponse{Failure: engine.ReadFailed, Err: sarama.KError(fetched.Code)}
	}
	response := engine.ReadResponse{Next: asked.Offset, HighWatermark: fetched.HighWatermark}
	if asked.First && !read.Probe {
		response.LogEnd, response.Durable = fetched.LogEnd, w.plan.version >= 37
	}
	for _, entry := range fetched.Entries {
		response.Next, response.Bytes = entry.End(), response.Bytes+max(len(entry.Records), 1)*recordSize
		if entry.Producer != asked.Producer || len(entry.Records) == 0 {
			continue
		}
		found := engine.Logged{Records: len(entry.Records)}
		found.ID, found.Epoch, found.Sequence, found.Offset, found.AppendTime = entry.Producer, entry.Epoch, entry.Sequence, entry.Offset, -1
		response.Batches = append(response.Batches, found)
	}
	return response
}

// noteRead takes what the engine is about to be told.
func (w *world) noteRead(read engine.Read, s *stream, asked engine.ReadPartition, response engine.ReadResponse) {
	if read.Probe && !s.topic.neededDepth {
		w.violatef("%v is probed although its topic never had five batches without a result", s)
	}
	s.topic.readable = s.topic.readable && response.Failure != engine.ReadRefused || len(response.Batches) > 0
	s.topic.neededDepth = s.topic.neededDepth || response.Failure != engine.ReadSucceeded || len(response.Batches) > 0
	switch t := s.topic; {
	case response.Failure == engine.ReadUnanswered && !read.Probe && !t.fetched && t.failedReads > 0:
		// The pause doubles with each read that has got nowhere.
		t.bar(w.Elapsed + time.Second<<min(t.failedReads, 9))
	case read.Probe && len(response.Batches) == 0 && response.Next > asked.Offset:
		t.bar(w.Elapsed + 5*time.Minute)
	case response.Failure == engine.ReadSucceeded:
		t.fetched = true
	}
	if len(response.Batches) == 0 {
		s.topic.failedReads++
	}
	if read.Probe {
		return
	}
	w.reachIf(pathFailedRead, response.Failure == engine.ReadFailed)
	w.reachIf(pathReadEnded, response.Failure == engine.ReadRefused && s.history.wentDeep)
	if stuck := response.Bytes == 0 && response.HighWatermark <= asked.Offset; response.Failure != engine.ReadSucceeded || stuck && !asked.First {
		// Each may count as an attempt. The last of those is a resend, and so is the tenth, and under acks=1 the second.
		s.noteMissedAttempt()
		w.noteFailureWhenClosing(s)
		s.history.failedReads++
		if !w.plan.patient() || s.history.failedReads >= 10 || response.Failure == engine.ReadInconclusive || stuck && w.plan.acks != acksAll {
			s.expose(unread)
		}
	}
	if s.history.readTime += 2 * w.plan.rtt; s.history.readTime+100*ms >= w.plan.options.RequestTimeout || w.plan.options.DeliveryTimeout > 0 {
		s.expose(unread) // The search may have passed its bound, or left time for a resend.
	}
	for _, found := range response.Batches {
		for _, r := range s.records {
			if r.result == nil && r.attempts > 0 && r.header == found.BatchHeader {
				r.found, s.history.foundAt = true, w.Elapsed
				s.eachPending(func(r *record) { r.setbacks.stalls = 0 })
				for _, earlier := range s.records[:r.ID] {
					earlier.spared = earlier.spared || earlier.result == nil && earlier.header != r.header
				}
				w.reachIf(pathFoundOnTooFewReplicas, !w.readsAreDurable())
			}
		}
	}
}

// bar notes that the engine has reason not to read the topic for a while.
func (t *topic) bar(until time.Duration) {
	t.barredUntil = max(t.barredUntil, until)
	for _, s := range t.streams {
		s.expose(unread)
	}
}

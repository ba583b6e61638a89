package main

// Files that several mutants edit.
const (
	stream     = "engine/ordering/stream.go"
	settle     = "engine/ordering/settle.go"
	search     = "engine/search.go"
	response   = "engine/response.go"
	partition  = "engine/partition.go"
	split      = "engine/split.go"
	numbering  = "engine/numbering.go"
	route      = "engine/route.go"
	retry      = "engine/retry.go"
	producerID = "engine/producerid.go"
	txnState   = "txn/state.go"
	leaders    = "engine/leaders.go"
	upload     = "engine/upload.go"
	gapless    = "engine/gapless.go"
)

// Texts that several mutants replace.
const (
	takesProducerID = "s.sequences = sequenceState{active: true, id: offer}"
	drainsOnError   = "fate == Replicating\n\t}\n\ts.state = draining"
	marksOnError    = "fate == Replicating\n}\n"
	rejects         = "default:\n\t\tp.fail(b, response.Err)"
	reconnects      = "if s.state != confirming {"
	oldestRefused   = "case resendingOldest:\n\t\ts.state = resendingOthers"
	abandonedSince  = "s.sequences.abandoned > s.sequences.acked"
	inPass          = "(s.state == resendingOldest || s.state == resendingOthers)"
	streamEnd       = "func (s *Stream[B]) beginPass() {"
	// backDoors let a mutant of the engine read and set a stream's state.
	backDoors = "func (s *Stream[B]) Quiet() bool { return s.state == streaming && len(s.unacked) == 0 }\n" +
		"func (s *Stream[B]) Stream() { s.state = streaming }\n" + streamEnd
)

// mutants are numbered by the steps of the rule in package ordering. Those marked as shortcuts are simplifications
// that look harmless.
var mutants = []mutant{
	{"step 1: a later acknowledgement counts for a maybe-written batch", []edit{
		{settle, "return s.Abandon(b), true", "if e.maybeWritten { s.remove(b); return Result[B]{Batch: b, Written: true}, true }\nreturn s.Abandon(b), true"}}},
	{"step 1: a duplicate sequence is a success", []edit{
		{response, "p.stream.OnDuplicate(b)", "p.onAck(b, response)"}}},
	{"step 1: a header of another epoch counts", []edit{
		{settle, "found.BatchHeader != s.sequences.header(e.sequence)", "found.Sequence != s.sequences.header(e.sequence).Sequence"},
		{search, "next: latest.Offset + int64(latest.Records)", "next: latest.Offset * 0"}}},
	{"step 1: a batch on too few replicas is a success", []edit{
		{settle, "if durable || found.Offset", "if true || found.Offset"}}},
	{"step 2: a sixth batch needs no readable log", []edit{
		{stream, "|| readable && s.latest.Records > 0", "|| true"}}},
	{"step 2: a refused read leaves the window deep", []edit{
		{search, "p.topic.readBack.onRefused(response.Err, now)", "p.topic.readBack.barred, p.topic.readBack.probeAt = true, mono.Never"}}},
	{"step 3: a resend does not wait for a read", []edit{
		{stream, "s.sequences.active, true\n", "s.sequences.active, s.unread\n"}}},
	{"step 3: a search ends at the high watermark", []edit{
		{search, "response.LogEnd, response.HighWatermark)", "response.HighWatermark)"}}},
	{"step 3: a failed read ends the search", []edit{
		{search, "s.failures >= maxFailedReads || spent", "s.failures >= 1 || spent"}}},
	{"step 4: a success does not wait for a read of earlier batches", []edit{
		{settle, "(!e.maybeWritten || !s.WantsRead())", "true"}}},
	{"step 4: a batch that was replicating is not asked about again", []edit{
		{settle, "&& !e.replicating &&", "&&"}}},
	{"step 4: every earlier batch is resent", []edit{
		{settle, "if !s.isOvertaken(b) {", "if !s.isOvertaken(b) || !e.withdrawn && s.state != confirming {"}}},
	{"step 4: a success is reported ahead of earlier batches", []edit{
		{settle, "if s.mode == Relaxed ||", "if true ||"}}},
	{"step 5: a maybe-written batch gets a new sequence under Idempotent", []edit{
		{settle, "s.mode == Idempotent || ", ""}}},
	{"step 5: a new sequence clears maybe written", []edit{
		{stream, "\t\ts.sequences = sequenceState{}\n\tcase", "for _, b := range s.unacked { b.entry().maybeWritten = false }\ns.sequences = sequenceState{}\ncase"}}},
	{"step 5: a batch that drew POLICY_VIOLATION is resent without sequences", []edit{
		{numbering, "case !class.MaybeWritten:", "case !class.MaybeWritten || p.stream.Fresh():"}}},

	{"step 6: no stop-and-wait at the start", []edit{
		{stream, takesProducerID, takesProducerID + "\nif s.pass == 0 { s.state = streaming }"}}},
	{"step 6: no stop-and-wait after an error", []edit{
		{stream, streamEnd, backDoors},
		{response, rejects, rejects + "\nif p.stream.Numbered() && len(p.stream.Unacked()) == 0 { p.stream.Stream() }"}}},
	{"step 6: no stop-and-wait after a lost connection", []edit{
		{stream, reconnects, "if " + inPass + " {"}}},
	{"step 6: no stop-and-wait after a new leader", []edit{
		{stream, "s.state, s.unread = draining, true", "if s.unread = true; len(s.unacked) > 0 { s.state = draining }"}}},
	{"step 6: no stop-and-wait after a new epoch", []edit{
		{stream, takesProducerID, takesProducerID + "\nif s.pass > 0 { s.state = streaming }"}}},
	{"step 6: no stop-and-wait after a new topic ID", []edit{
		{stream, streamEnd, backDoors},
		{leaders, "if recreated {\n\t\t\t\tp.route.forgetLog()", "quiet := recreated && p.stream.Quiet()\nif recreated {\np.route.forgetLog()"},
		{leaders, "p.route.applyMetadata(metadata, r.id)", "p.route.applyMetadata(metadata, r.id)\nif quiet { p.stream.Stream() }"}}},
	{"step 6: no stop-and-wait after long idleness", []edit{
		{stream, "now.Sub(s.lastAck) > idleLimit", "false"}}},

	{"step 7: no drain before a pass", []edit{
		{stream, drainsOnError, drainsOnError + "\nif s.sequences.active { s.beginPass(); s.state = resendingOthers }"}}},
	{"step 7: the oldest does not go alone", []edit{
		{stream, "s.state == resendingOldest && s.inFlight == 0", "s.state == resendingOldest"}}},
	{"step 7: new batches follow a pass at once", []edit{
		{stream, "case s.state != stopAndWait && s.state != streaming:", "case s.state != stopAndWait && s.state != streaming && (s.state != resendingOthers || s.inFlight == 0):"},
		{stream, "s.unacked = append(s.unacked, b)", "s.unacked = append(s.unacked, b)\nb.entry().pass = s.pass"}}},
	{"step 7: an error among the others does not void the pass", []edit{
		{stream, drainsOnError, marksOnError + "if s.state != resendingOthers { s.state = draining }"}}},
	{"step 7, shortcut: resends go one at a time until acknowledged", []edit{
		{stream, oldestRefused, "case resendingOldest:\nb.entry().pass = 0"}}},
	{"step 7, shortcut: out of order restarts the pass", []edit{
		{stream, "case stopAndWait, streaming:", "case stopAndWait, streaming, resendingOthers:"}}},
	{"step 7, shortcut: a small window ends a pass", []edit{
		{stream, "for i, b := range s.unacked {", "for i, b := range s.unacked[:min(len(s.unacked), 3)] {"}}},
	{"step 7, shortcut: go on after the oldest gets another error", []edit{
		{stream, drainsOnError, marksOnError + "if s.state == resendingOldest { s.state = resendingOthers } else { s.state = draining }"}}},

	{"step 8: out of order costs a retry", []edit{
		{response, "p.stream.OnOutOfOrder(b)", "p.stream.OnOutOfOrder(b)\np.retry.count(b, errcode.RefreshNever)"}}},
	{"step 8, shortcut: maybe written goes by the last attempt alone", []edit{
		{stream, "OnOutOfOrder(b B) {", "OnOutOfOrder(b B) {\nb.entry().maybeWritten = false"},
		{stream, drainsOnError, marksOnError + "b.entry().maybeWritten, s.state = fate != NotWritten, draining"}}},

	{"step 9: a refused batch takes the others with it", []edit{
		{response, rejects, rejects + "\nif p.stream.InFlight() == 0 { p.failAll(response.Err) }"}}},
	{"step 9, shortcut: the epoch is bumped as soon as a batch fails", []edit{
		{"engine/batch.go", "p.reportFailure(p.stream.Abandon(b), cause)", "if b.sent { p.stream.Fence() }\np.reportFailure(p.stream.Abandon(b), cause)"},
		{settle, "|| fenced ||", "|| fenced && false ||"}}},

	{"step 10: the epoch is bumped once the oldest is out of order", []edit{
		{stream, oldestRefused, oldestRefused + "\nfor _, b := range s.unacked { b.entry().pass = s.pass }"}}},
	{"step 10: the leader is not confirmed", []edit{
		{stream, "return NeedMetadata", "return NeedEpoch"}}},
	{"step 10: the leader is confirmed but not its epoch", []edit{
		{route, "|| leader.Epoch != r.Epoch {", "|| leader.Epoch != r.Epoch && !r.p.stream.Confirming() {"}}},
	{"step 10: a deposed leader's refusal counts", []edit{
		{settle, " || leaderDeposed", ""}}},
	{"step 10: maybe-written batches are renumbered after one failed", []edit{
		{settle, abandonedSince, "false"}}},
	{"step 10: a later acknowledgement does not lift that ban", []edit{
		{settle, abandonedSince, "s.sequences.abandoned > 0"}}},
	{"step 10: maybe-written batches of a fenced producer are renumbered", []edit{
		{settle, "|| fenced ||", "|| fenced && false ||"}}},
	{"step 10: the epoch is bumped at once although a batch is maybe written", []edit{
		{settle, " && !slices.ContainsFunc(s.unacked, isMaybeWritten)", ""}}},
	{"step 10: resequencing keeps the epoch", []edit{
		{"engine/ordering/sequences.go", "id.Epoch + 1", "id.Epoch"}}},

	{"step 11: sequences are rewound past a maybe-written batch", []edit{
		{settle, "return b.entry().maybeWritten || b.entry().sequence < gap", "return b.entry().sequence < gap"}}},
	{"step 11: sequences are rewound past an abandoned batch", []edit{
		{settle, " && s.sequences.abandoned <= gap.sequence", ""}}},
	{"step 11: sequences are rewound past an acknowledged batch", []edit{
		{"engine/ordering/sequences.go", "s.gap.open && s.gap.sequence >= end", "s.gap.open"}}},
	{"step 11: no rewind is followed by a stop-and-wait", []edit{
		{stream, "if s.state == rewinding {\n\t\t\tnext", "if true {\nnext"}}},

	{"other brokers: an unchecked first batch goes on failing transactions", []edit{
		{stream, "s.lostToOvertaking = true", "_ = s"}}},
	{"other brokers: a refused producer ID is not replaced", []edit{
		{numbering, "case replaceID:", "case replaceID && false:"}}},
	{"other brokers: sequences are never given up", []edit{
		{numbering, "case e.opts.Sequencing == SequenceIfPossible:", "case e == nil:"}}},
	{"other brokers: a batch that was written in part is split", []edit{
		{response, "!atomic && b.count > 1", "!atomic && false"}}},
	{"other brokers: a batch lies across the wrap", []edit{
		{split, "int(min(int64(p.mayExpireTogether(b)), p.stream.Room()))", "p.mayExpireTogether(b)"}}},
	{"other brokers: a batch grows across the wrap before it is taken", []edit{
		{"engine/request.go", "if p.splitter.needsCut() {", "if false {"}}},
	{"other brokers: the last sequence before the wrap is treated like any other", []edit{
		{settle, " || isLast(e.sequence)", ""},
		{stream, " || isLast(s.sequences.next)):", "):"},
		{stream, " || isLast(s.sequences.next) {", " {"}}},

	{"size: one refusal ends the search for the records at fault", []edit{
		{split, "return l >= maxLoneRefusals", "return l >= 1"}}},

	{"retries: each queued batch has a budget of its own", []edit{
		{retry, "t.chargeQueue(round.cause, true)", ""}}},
	{"retries: a batch gets one too few", []edit{
		{retry, "if b.retries.spent() > limit {", "if b.retries.spent() >= limit {"}}},
	{"retries: a failed dial spends them all", []edit{
		{retry, "r.spent() > p.engine.opts.Retries", "p.engine.opts.Retries < 1000"}}},
	{"retries: progress forgives nothing", []edit{
		{retry, "b.retries = retries{own: b.retries.own}", "_ = b"}}},
	{"retries: a backoff that was asked for never ends", []edit{
		{"engine/budget.go", "e.effects.Backoffs = append(e.effects.Backoffs, backoff)", ""}}},

	{"transactions: a batch does not wait for AddPartitionsToTxn", []edit{
		{partition, " && !p.awaitingTxn", ""}}},
	{"transactions: a failed batch asks for no new epoch", []edit{
		{"engine/batch.go", "p.engine.effects.InitProducerID = true", ""}}},
	{"transactions: a new epoch does not restart the sequences", []edit{
		{producerID, "p.stream.OnNewEpoch(id)", "_ = p"}}},
	{"transactions: a new epoch saves the stop-and-wait that an error has called for", []edit{
		{stream, "s.sequences = sequenceState{active: true, id: id}", "s.sequences, s.state = sequenceState{active: true, id: id}, streaming"},
		{stream, "s.state != streaming || s.inFlight > 0 || s.sequences.gaveUp", "s.inFlight > 0"}}},
	{"transactions: offsets that were not acknowledged do not prevent the commit", []edit{
		{txnState, "unacked && s.status == committing", "unacked && false"}}},
	{"transactions: the membership is not checked again after slow records", []edit{
		{"txn/offsets.go", "s.decided || !now.After(s.offsetsFresh)", "s.decided || !now.IsZero()"}}},
	{"transactions: EndTxn overtakes an AddPartitionsToTxn", []edit{
		{"txn/partitions.go", "return s.adding > 0 }", "return false }"}}},
	{"transactions: the epoch is bumped without the coordinator", []edit{
		{settle, " || s.mode == Transactional", ""},
		{numbering, "if e.opts.Transactional {\n\t\tp.stream.AdoptEpoch", "if ended != e.producerID.current && e.opts.Transactional {\np.stream.AdoptEpoch"}}},
	{"transactions: waiting for the coordinator costs a retry", []edit{
		{retry, "code != errcode.ConcurrentTransactions ||", "true ||"}}},
	{"transactions: a failed record does not prevent the commit", []edit{
		{txnState, "s.Fatal(err)\n\tdefault:\n\t\ts.abortable(err)", "s.Fatal(err)\ndefault:"}}},
	{"transactions: an unanswered EndTxn is not fenced", []edit{
		{txnState, "(s.sequenceGap || s.unanswered)", "s.sequenceGap"}}},

	{"a maybe-written batch is split", []edit{
		{stream, "withdrawn = !b.entry().maybeWritten && s.mode", "withdrawn = s.mode"}}},
	{"a batch that expires in flight is not maybe written", []edit{
		{stream, "b.entry().maybeWritten || b.entry().inFlight", "b.entry().maybeWritten"}}},
	{"a batch expires while a writer reads it", []edit{
		{"engine/expiry.go", "b != nil && !b.pinned", "b != nil"}}},
	{"a partition changes connections before it has drained", []edit{
		{partition, "p.numbering.failIfLackingSequences()\n\t}", "p.numbering.failIfLackingSequences()\n} else if p.mover.to != nil { p.mover.setConn(p.mover.to) }"}}},
	{"the sequence does not wrap", []edit{
		{"engine/ordering/sequences.go", "int32(sequence & math.MaxInt32)", "int32(sequence)"}}},
	{"the epoch overflows", []edit{
		{"engine/ordering/sequences.go", "id.Epoch == math.MaxInt16", "false"}}},
	{"a replaced cluster is sent the old producer ID", []edit{
		{leaders, "p.stream.OnNewCluster()", ""}}},
	{"a response does not wake its connection", []edit{
		{"engine/request.go", "if c.Wanted() {", "if false {"}}},

	{"gapless: the batches behind a failure are sent", []edit{
		{partition, "if p.stopper.failFollowers() {", "if false {"}}},
	{"gapless: a new record joins a batch ahead of the failure", []edit{
		{"engine/engine.go", "case e.opts.Gapless && p.stopper.stop != nil:", "case false:"}}},
	{"gapless: the records behind an invalid one stay in its batch", []edit{
		{split, "named[i] || named[i-1]", "named[i]"}}},
	{"gapless: an earlier failure does not replace a later one", []edit{
		{gapless, "(s.stop == nil || r.position < s.from)", "s.stop == nil"}}},
	{"gapless: a failure also fails the batches ahead of it", []edit{
		{gapless, "b.position >= s.from && ", ""}}},
	{"gapless: a success behind a failure is reported", []edit{
		{gapless, "if s.stop == nil || r.position+", "if r.Err == nil || r.position+"}}},
	{"gapless: a success behind a failure is called not written", []edit{
		{gapless, "r.MaybeWritten || r.Err == nil", "r.MaybeWritten"}}},
	{"gapless: a failure without a partition stops none in use", []edit{
		{gapless, "s := &p.stopper; s.stop == nil {", "s := &p.stopper; s == nil {"}}},
	{"gapless: a partition is resumed before it has its results", []edit{
		{gapless, "return p.records > 0", "return false"}}},
	{"gapless: a resume takes the topic's other partitions along", []edit{
		{gapless, " || index != AllPartitions && p.index != index", ""}}},
	{"gapless: a full partition holds its failures", []edit{
		{gapless, "s.stop != nil && p.isFull(r)", "false"}}},

	{"upload: released before the batch ahead is answered", []edit{
		{upload, "u.batch && p.stream.InFlight() == 0 &&", "u.batch &&"}}},
	{"upload: released out of turn", []edit{
		{upload, "p.unsent[0] == u.batch &&", ""}}},
	{"upload: released while the partition may send nothing new", []edit{
		{upload, " && p.maySendNew()", " && !u.batch.pinned"}}},
	{"upload: released while throttled", []edit{
		{upload, "at := broker.throttledUntil", "at := now"}}},
	{"upload: released under an outdated sequence or epoch", []edit{
		{upload, "forecast(p, position) == u.header &&", ""}}},
	{"upload: released although its batch has lost records", []edit{
		{upload, " && u.batch.count == u.count", ""}}},
	{"upload: released to a former leader", []edit{
		{upload, " && p.route.Broker == u.conn.Broker", ""}}},
	{"upload: released to a former topic", []edit{
		{upload, " && p.topic.id == u.topicID", ""}}},
	{"upload: a release does not drain the stream", []edit{
		{upload, "p.stream.OnNewConnection()", ""}}},
	{"upload: begun behind a request in flight", []edit{
		{upload, " && c.inFlight == 0", ""}}},
	{"upload: a lost one costs a retry", []edit{
		{upload, "u.conn.connected = false", "u.conn.connected = false\n" +
			"if !u.takenBack { u.batch.cause = errNoCause; u.partition.retry.count(u.batch, 0) }"}}},
	{"upload: repeated without end", []edit{
		{upload, " || b.uploads >= maxUploads", ""}}},
	{"upload: held although it starves the request that it waits for", []edit{
		{upload, "\te.uploader.onStall(broker)", ""}}},
	{"upload: its batch gets a result under the writer", []edit{
		{"engine/batch.go", "if b.pinned {", "if false {"}}},
}

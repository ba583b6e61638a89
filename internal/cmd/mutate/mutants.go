package main

// Texts that several mutants replace.
const (
	takesIdentity  = "p.numbers = numbers{active: true, identity: e.identity.current}"
	retries        = "p.interrupt()\n\t\tp.charge(b, v.lookup)"
	rejects        = "p.fail(b, answer.Err)\n\t\t}"
	disconnects    = "if p.phase != confirming {"
	proofHolds     = "written := allDoubtful && roomInLog && !p.sentOld"
	abandonedSince = "p.numbers.abandoned > p.numbers.acknowledged"
	inRound        = "(p.phase == resendingOldest || p.phase == resendingRest)"
)

// mutants are numbered by the steps of the recovery rule. Those marked as shortcuts are simplifications that look
// harmless.
var mutants = []mutant{
	{"step 1: no probe at the start", []edit{
		{"identity.go", takesIdentity, takesIdentity + "\nif p.round == 0 { p.phase = streaming }"}}},
	{"step 1: no probe after an error", []edit{
		{"recovery.go", rejects, rejects + "\nif p.numbers.active && len(p.unresolved) == 0 { p.phase, p.lastAck = streaming, p.engine.now }"}}},
	{"step 1: no probe after a lost connection", []edit{
		{"lane.go", disconnects, "if " + inRound + " {"}}},
	{"step 1: no probe after a new leader", []edit{
		{"route.go", "if leader.Broker != p.route.Broker || leader.Epoch != p.route.Epoch {",
			"if (leader.Broker != p.route.Broker || leader.Epoch != p.route.Epoch) && len(p.unresolved) > 0 {"}}},
	{"step 1: no probe after a new epoch", []edit{
		{"identity.go", takesIdentity, takesIdentity + "\nif p.round > 0 { p.phase = streaming }"}}},
	{"step 1: no probe after a new topic ID", []edit{
		{"route.go", "if recreated {\n\t\t\t\tp.forgetLog()", "quiet := recreated && p.phase == streaming && len(p.unresolved) == 0\nif recreated {\np.forgetLog()"},
		{"route.go", "p.applyReport(report, r.ticket)", "p.applyReport(report, r.ticket)\nif quiet { p.phase = streaming }"}}},
	{"step 1: no probe after long idleness", []edit{
		{"partition.go", "e.now.Sub(p.lastAck) > idleLimit", "false"}}},

	{"step 2: no drain before a round", []edit{
		{"partition.go", "if p.outstanding == 0 {\n", "if p.phase == draining && p.numbers.active && len(p.unresolved) > 0 { p.beginRound(); p.phase = resendingRest }\nif p.outstanding == 0 {\n"}}},
	{"step 2: the oldest does not go alone", []edit{
		{"partition.go", "p.phase == resendingOldest && p.outstanding > 0", "false"}}},
	{"step 2: new batches follow a round at once", []edit{
		{"partition.go", "return demandResend\n\t\t}", "return demandResend\n}\nif p.phase == resendingRest && p.outstanding > 0 && p.maySendNew() { return demandFull }"}}},
	{"step 2: an error among the rest does not void the round", []edit{
		{"recovery.go", retries, "if p.phase != resendingRest { p.interrupt() }\np.charge(b, v.lookup)"}}},
	{"step 2, shortcut: resends go one at a time until acknowledged", []edit{
		{"recovery.go", "case resendingOldest:\n\t\tp.phase = resendingRest", "case resendingOldest:\np.unresolved[0].round = 0"}}},
	{"step 2, shortcut: out of order restarts the round", []edit{
		{"recovery.go", "case probing, streaming:\n\t\tp.interrupt()\n\tcase resendingRest, ", "case probing, streaming, resendingRest:\np.interrupt()\ncase "}}},
	{"step 2, shortcut: the window caps a round", []edit{
		{"partition.go", "for _, b := range p.unresolved {\n\t\tif b.round", "for i, b := range p.unresolved {\nif p.lane != nil && i >= p.lane.pacer.window { break }\nif b.round"}}},
	{"step 2, shortcut: a round resumes on a new connection", []edit{
		{"lane.go", disconnects, "if p.phase != confirming && !" + inRound + " {"},
		{"recovery.go", retries, "if v.lookup == lookupIfRepeated && " + inRound + " { b.round = 0 } else { p.interrupt() }\np.charge(b, v.lookup)"}}},
	{"step 2, shortcut: go on after the oldest gets another error", []edit{
		{"recovery.go", retries, "if p.phase == resendingOldest { p.phase = resendingRest } else { p.interrupt() }\np.charge(b, v.lookup)"}}},

	{"step 3: out of order costs a retry", []edit{
		{"recovery.go", "case outOfOrder:\n", "case outOfOrder:\np.charge(b, lookupNever)\n"}}},
	{"step 3, shortcut: doubt goes by the last attempt alone", []edit{
		{"recovery.go", "if v.maybeWritten {\n\t\tb.doubtful = true", "if v.action != accept {\nb.doubtful = v.maybeWritten"}}},

	{"step 4: a success settles nothing else", []edit{
		{"recovery.go", "p.settleBefore(b, answer.Offset)", ""}}},
	{"step 4: proof covers batches that are not doubtful", []edit{
		{"recovery.go", proofHolds, "written := (allDoubtful || true) && roomInLog && !p.sentOld"}}},
	{"step 4: proof needs no room in the log", []edit{
		{"recovery.go", proofHolds, "written := allDoubtful && (roomInLog || true) && !p.sentOld"}}},
	{"step 4: proof holds after old timestamps", []edit{
		{"recovery.go", proofHolds, "written := allDoubtful && roomInLog"}}},
	{"step 4: offsets are reported without an exact fit", []edit{
		{"recovery.go", "case spare == 0:", "case spare >= 0:"}}},
	{"step 4: batches are resent after a failed proof", []edit{
		{"recovery.go", "case !written:\n\t\t\tp.fail(b, b.cause)", "case !written:\np.interrupt()"}}},
	{"step 4: old timestamps do not limit the span to five", []edit{
		{"partition.go", "len(p.unresolved) >= rememberedBatches &&", "false &&"}}},

	{"step 5: a refused batch takes the others with it", []edit{
		{"recovery.go", rejects, rejects + "\nif p.outstanding == 0 { p.failAll(answer.Err) }"}}},
	{"step 5, shortcut: the epoch rises as soon as a batch fails", []edit{
		{"batch.go", "doubtful := b.doubtful || b.lane != nil", "doubtful := b.doubtful || b.lane != nil\nif p.numbers.active && b.sent { p.numbers.fenced = true }"},
		{"recovery.go", "p.numbers.fenced || ", ""}}},

	{"step 6: the epoch rises once the oldest is out of order", []edit{
		{"recovery.go", "case resendingOldest:\n\t\tp.phase = resendingRest", "case resendingOldest:\np.phase = confirming\np.awaitRefresh()"}}},
	{"step 6: the leader is not confirmed", []edit{
		{"recovery.go", "p.phase = confirming\n\t\tp.awaitRefresh()", "p.renumber()"}}},
	{"step 6: the leader is confirmed but not its epoch", []edit{
		{"route.go", "|| leader.Epoch != p.route.Epoch {", "|| leader.Epoch != p.route.Epoch && p.phase != confirming {"}}},
	{"step 6: a deposed leader's refusal counts", []edit{
		{"recovery.go", "(unproven || deposed)", "(unproven || deposed && false)"}}},
	{"step 6: doubtful batches are renumbered after one failed", []edit{
		{"recovery.go", abandonedSince, "false"}}},
	{"step 6: a later acknowledgement does not lift that ban", []edit{
		{"recovery.go", abandonedSince, "p.numbers.abandoned > 0"}}},
	{"step 6: doubtful batches of a disowned producer are renumbered", []edit{
		{"recovery.go", "p.numbers.fenced || ", ""}}},
	{"step 6: renumbering keeps the epoch", []edit{
		{"identity.go", "e.identity.current.Epoch++", ""}}},

	{"a doubtful batch is split", []edit{
		{"divide.go", "b.doubtful || b.count == 1", "b.count == 1"}}},
	{"a batch that expires on the wire is not doubtful", []edit{
		{"batch.go", "b.doubtful || b.lane != nil", "b.doubtful"}}},
	{"a batch expires while a writer reads it", []edit{
		{"tick.go", "b != nil && !b.pinned", "b != nil"}}},
	{"a partition changes lanes before it has drained", []edit{
		{"partition.go", "p.followLeader()\n\t}", "p.followLeader()\n} else if p.nextLane != nil { p.setLane(p.nextLane) }"}}},
	{"the sequence does not wrap", []edit{
		{"identity.go", "int32(sequence & math.MaxInt32)", "int32(sequence)"}}},
	{"the epoch overflows", []edit{
		{"identity.go", "retired.Epoch == math.MaxInt16", "false"}}},
	{"a replaced cluster is sent the old producer ID", []edit{
		{"route.go", "p.numbers.fenced = p.numbers.active", ""}}},
	{"an answer does not wake its lane", []edit{
		{"flight.go", "if l.Wanted() {", "if false {"}}},
}

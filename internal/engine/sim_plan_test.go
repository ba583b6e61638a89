package engine_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkamodel"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// dice is a run's only source of randomness.
type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit) + 1))
}

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

// fault is one kind of trouble. Each run allows a few kinds only: with all of them at once, the limits of the
// promises would excuse nearly everything.
type fault uint8

const (
	lostResponses     fault = iota // the broker serves on, but nothing comes back
	lostRequests                   // the connection breaks before the broker reads
	lateWrites                     // the broker serves a closed connection, slowly
	refusals                       // passing errors before the append
	errorsAfterAppend              // passing errors after it
	fatalErrors                    // errors that fail a batch, before or after the append
	slowReplicas                   // for a while, nothing is committed
	tooFewReplicas                 // for a while, a partition refuses every batch
	lowerLimit                     // for a while, the topic takes only single records
	throttling
	restarts     // producer state shrinks to one batch
	crashes      // a restart that also loses the unreplicated tail
	elections    // with the loss of the unreplicated tail
	zombies      // elections that the old leader does not notice
	recreation   // of a topic
	replacement  // of the cluster
	shortExpiry  // the broker forgets producers at any moment
	sweeps       // it forgets those with old timestamps
	forgottenIDs // a broker that checks producer IDs forgets them
	outages      // dials and metadata requests fail

	// The rest are conditions that last throughout a run.
	staleMetadata
	oldTimestamps
	secondWriter
	badRecords
	longPauses
	faultKinds
)

var faultNames = [faultKinds]string{
	"lost-responses", "lost-requests", "late-writes", "refusals", "errors-after-append", "fatal-errors", "slow-replicas",
	"too-few-replicas", "lower-limit", "throttling", "restarts", "crashes", "elections", "zombies", "recreation", "replacement",
	"short-expiry", "sweeps", "forgotten-ids", "outages",
	"stale-metadata", "old-timestamps", "second-writer", "bad-records", "long-pauses",
}

// theme is faults that are dangerous together, and that chance alone would seldom combine.
type theme struct {
	faults       []fault
	version      int // of Kafka, times ten, if the danger is to one version only
	brokers      int // if it is greatest with so many
	personality  personality
	transactions bool // in every run
	renumbers    bool // the log is not read and nothing is idempotent, so that maybe-written batches can get new sequences
	losesRead    bool
	wraps        bool // the sequences, early in the run
}

var themes = []theme{
	{},
	{},
	{faults: []fault{badRecords}},
	{faults: []fault{badRecords, lostResponses, errorsAfterAppend}},
	{faults: []fault{lostResponses, restarts}},
	{faults: []fault{lostResponses, restarts, secondWriter}},
	{faults: []fault{lostResponses, restarts, fatalErrors}},
	{faults: []fault{lostResponses, errorsAfterAppend, lowerLimit}},
	{faults: []fault{slowReplicas, elections}},
	{faults: []fault{slowReplicas, crashes}, version: 20},
	{faults: []fault{slowReplicas, restarts, elections, staleMetadata}},
	{faults: []fault{lateWrites, fatalErrors, refusals}},
	{faults: []fault{lostResponses, elections, zombies, staleMetadata}},
	{faults: []fault{lostResponses, zombies, staleMetadata}, version: 27, brokers: 2},
	{faults: []fault{slowReplicas, zombies, staleMetadata}, version: 27, brokers: 2},
	{faults: []fault{oldTimestamps, lostResponses}},
	{faults: []fault{oldTimestamps, restarts, refusals}},
	{faults: []fault{oldTimestamps, elections, refusals}},
	{faults: []fault{oldTimestamps, sweeps, refusals, secondWriter}},
	{faults: []fault{shortExpiry, lostResponses}},
	{faults: []fault{shortExpiry, lostResponses, secondWriter}},
	{faults: []fault{shortExpiry, slowReplicas, elections, secondWriter}},
	{faults: []fault{errorsAfterAppend, fatalErrors}, personality: refusesAfterWriting},
	{faults: []fault{shortExpiry, refusals}},
	{faults: []fault{shortExpiry, refusals, secondWriter}},
	{faults: []fault{longPauses, refusals}},
	{faults: []fault{recreation, refusals}},
	{faults: []fault{tooFewReplicas}},
	{faults: []fault{lostResponses, restarts}, losesRead: true, version: 44},
	{faults: []fault{slowReplicas, crashes, elections}, renumbers: true},
	{faults: []fault{lostResponses, fatalErrors, badRecords, refusals}, renumbers: true},
	{faults: []fault{lostResponses}, personality: advancesBeforeValidating, renumbers: true, wraps: true},
	{faults: []fault{badRecords, lateWrites, refusals}},
	{faults: []fault{fatalErrors, lostResponses}, personality: takesIssuedEpochsOnly},
	{faults: []fault{forgottenIDs, refusals}, personality: forgetsIDs},
	{faults: []fault{badRecords, lostResponses}, personality: advancesBeforeValidating},
	{faults: []fault{refusals}, personality: skipsFirstCheck, transactions: true},
}

// personality is one way in which other brokers depart from Apache Kafka.
type personality uint8

const (
	apacheKafka personality = iota
	takesIssuedEpochsOnly
	forgetsIDs
	refusesEveryID
	advancesBeforeValidating
	skipsFirstCheck
	writesPartOfRefusedBatch
	servesConcurrently // one connection's requests in any order, though the responses keep theirs
	leavesHoles
	rebuildsBatches
	refusesAfterWriting // POLICY_VIOLATION or NETWORK_EXCEPTION for a batch that it has stored
	personalities
)

var personalityNames = [personalities]string{
	"Apache Kafka", "takes issued epochs only", "forgets IDs", "refuses every ID", "advances before validating",
	"skips a transaction's first check", "writes part of a refused batch", "serves concurrently", "leaves holes",
	"rebuilds batches", "refuses after writing",
}

// producerIDSupply is how the cluster answers requests for a producer ID.
type producerIDSupply uint8

const (
	producerIDPrompt producerIDSupply = iota
	producerIDSlow
	producerIDRefusedAtFirst
	producerIDNever
)

const (
	acksNone   = 0
	acksLeader = 1
	acksAll    = -1

	endlessRetries  = math.MaxInt32
	recordSize      = 100
	brokerBatchSize = 3 * recordSize // in runs with bad records
)

// cluster is the shape and age of the brokers.
type cluster struct {
	brokers, topics, partitions int
	version                     int // of Kafka, times ten
	release                     kafkamodel.Release
	leaderEpochs                bool // from 2.1
	topicIDs                    bool // from 2.8
	producesByID                bool // from 4.1
}

// plan is everything about a run that is settled before it starts.
type plan struct {
	cluster
	personality personality
	options     engine.Options
	acks        int
	rtt         time.Duration
	backoff     time.Duration
	protocol    txn.Protocol
	records     int

	allows        [faultKinds]bool
	strikes       []fault // the allowed faults that happen at one moment
	faultBudget   int
	badChance     int // percent, for each record
	faultChance   int // percent, for each request
	awkwardChance int // the same for one that resends a maybe-written batch, or is part of a deep window

	permission permission

	producerID    producerIDSupply
	firstEpoch    int16
	firstSequence int64

	holds, flushes, closes, aborts bool

	unfitChance int // percent, for each record: it fails before it has a batch

	uploads       bool
	uploadMemory  int  // how many uploads fill a broker's memory for requests; 0 if none do
	shortSessions bool // which often end under an upload
}

func newPlan(d dice) plan {
	theme := pick(d, themes...)
	p := plan{
		cluster:       newCluster(d, theme),
		acks:          pick(d, acksAll, acksAll, acksAll, acksAll, acksAll, acksAll, acksAll, acksLeader, acksLeader, acksNone),
		rtt:           pick(d, 2*time.Millisecond, 20*time.Millisecond, 70*time.Millisecond),
		records:       30 + d.IntN(90),
		badChance:     pick(d, 6, 6, 6, 60),
		faultBudget:   pick(d, 2, 4, 8, 16),
		faultChance:   pick(d, 3, 6, 12, 25),
		awkwardChance: pick(d, 5, 20, 40),
		holds:         d.percent(8),
		flushes:       d.percent(15),
		closes:        d.percent(20),
		aborts:        d.percent(4),
	}
	p.chooseFaults(d, theme)
	p.chooseOptions(d)
	p.choosePermission(d)
	if theme.losesRead {
		p.permission, p.options.NoReadBack = losesRead, nil
	}
	if theme.renumbers {
		p.permission, p.options.NoReadBack = readsNever, errDisabled
		p.wantNoIdempotence()
	}
	if p.personality = theme.personality; p.personality == apacheKafka && d.percent(15) {
		p.personality = personality(1 + d.IntN(int(personalities)-1))
	}
	switch {
	case p.personality == writesPartOfRefusedBatch: // It has no InitProducerId.
		p.allows[badRecords], p.producerID = true, producerIDNever
		p.wantNoIdempotence()
	case p.personality == refusesEveryID:
		p.wantNoIdempotence()
	case theme.transactions || p.personality.hasTransactions() && d.percent(15):
		p.chooseTransactions(d)
	default:
		p.chooseProducerID(d, theme)
	}
	if p.uploads = p.acks != acksNone && !p.options.Relaxed && d.percent(25); p.uploads {
		p.options.Conns, p.options.Scale = pick(d, 2, 4, 6), d.percent(75)
		p.uploadMemory, p.shortSessions = pick(d, 0, 0, 0, 0, 1, 2), d.percent(10)
	}
	return p
}

func newCluster(d dice, theme theme) cluster {
	c := cluster{brokers: cmp.Or(theme.brokers, 1+d.IntN(3)), topics: pick(d, 1, 1, 1, 2), partitions: pick(d, 1, 1, 1, 2, 3)}
	version := cmp.Or(theme.version, pick(d, 20, 23, 27, 36, 39, 39, 44, 44, 44))
	c.version = version
	c.release = kafkamodel.Release{
		VerifiesNoTransactions:  version < 36,
		RejectsUnknownProducers: version <= 24,
		NamesNoInvalidRecords:   version < 24,
		GivesNoHints:            version < 37,
	}
	c.leaderEpochs, c.topicIDs, c.producesByID = version >= 21, version >= 28, version >= 41
	return c
}

func (p *plan) chooseFaults(d dice, theme theme) {
	for _, f := range theme.faults {
		p.allows[f] = true
	}
	for range pick(d, 0, 0, 1, 2, 3, 6) {
		p.allows[d.IntN(int(faultKinds))] = true
	}
	for f := range staleMetadata {
		if p.allows[f] {
			p.strikes = append(p.strikes, f)
		}
	}
}

func (p *plan) chooseOptions(d dice) {
	p.backoff = pick(d, 0, p.rtt/2, 2*p.rtt)
	p.options = engine.Options{
		Sequencing:        pick(d, engine.SequenceIfPossible, engine.SequenceAlways),
		Conns:             pick(d, 1, 1, 2, 3),
		MaxInFlight:       pick(d, 1, 5, 12, 32, 32, 32),
		Prefer:            pick(d, flow.Balanced, flow.LowLatency, flow.LowLatency, flow.LowCost),
		OpenRequests:      pick(d, 1, 5),
		RequestTimeout:    pick(d, 16*p.rtt, 400*p.rtt, 400*p.rtt),
		MaxBatchBytes:     recordSize * pick(d, 2, 2, 3, 4, 9),
		MaxRequestBytes:   recordSize * pick(d, 4, 20, 10000),
		MaxRequestRecords: pick(d, 0, 0, 0, 1, 5),
		Retries:           pick(d, 0, 1, 3, endlessRetries, endlessRetries, endlessRetries, endlessRetries),
		Compressed:        d.percent(30),
		LookupRetries:     d.IntN(3),
	}
	if backoff := p.backoff; d.percent(75) { // Otherwise the shell is asked for each.
		p.options.Backoff = func(int) time.Duration { return backoff }
		p.options.LookupBackoff = p.options.Backoff
	}
	if p.options.Relaxed = d.percent(6); p.options.Relaxed {
		p.options.Conns = pick(d, 1, 3, 3)
	}
	// Without responses there is nothing to measure, so the engine never adds a connection.
	p.options.Scale = p.options.Conns > 1 && p.acks != acksNone && d.percent(60)
	if p.acks == acksNone || p.options.Relaxed || d.percent(3) {
		p.options.Sequencing = engine.SequenceNever
	}
	if d.percent(12) {
		p.options.DeliveryTimeout = 3*p.rtt + d.upTo(20*p.rtt)
	}
	if d.percent(4) {
		p.options.MaxRequestRate = int(3 * time.Second / p.rtt)
	}
	if d.percent(5) {
		p.options.MaxPartitionBytes = 20 * recordSize
	}
	if d.percent(20) {
		p.options.Linger = engine.Linger{Bytes: pick(d, 0, 6*recordSize), Records: pick(d, 0, 4), Time: pick(d, 0, p.rtt, p.rtt)}
	}
}

func (p *plan) choosePermission(d dice) {
	p.permission = pick(d, mayRead, mayRead, mayRead, mayRead, mayRead, mayRead, mayOnlyWrite, mayOnlyWrite, losesRead, readsNever, hangsUpOnFetch)
	if p.version < 23 || p.permission == readsNever { // Metadata has no authorised operations.
		p.permission, p.options.NoReadBack = readsNever, errDisabled
	}
	p.options.AllReplicas, p.options.ReplicationTimeout = p.acks == acksAll, p.options.RequestTimeout/3
}

// hasTransactions leaves out the personalities that are about producer IDs which no coordinator looks after.
func (p personality) hasTransactions() bool { return p != takesIssuedEpochsOnly && p != forgetsIDs }

func (p personality) model(d dice) *kafkamodel.Personality {
	model := &kafkamodel.Personality{
		AdvancesBeforeValidating: p == advancesBeforeValidating,
		SkipsFirstCheck:          p == skipsFirstCheck,
		WritesPartOfRefusedBatch: p == writesPartOfRefusedBatch,
		LeavesHoles:              p == leavesHoles,
		RebuildsBatches:          p == rebuildsBatches,
	}
	switch p {
	case takesIssuedEpochsOnly:
		model.UnissuedEpoch = pick(d, kafkamodel.InvalidProducerEpoch, kafkamodel.InvalidProducerIDMapping, kafkamodel.ProducerFenced)
	case forgetsIDs:
		model.UnissuedID = pick(d, kafkamodel.InvalidProducerIDMapping, kafkamodel.UnknownProducerID)
	case refusesEveryID:
		model.UnissuedID = pick(d, kafkamodel.InvalidProducerIDMapping, kafkamodel.UnsupportedForMessageFormat, kafkamodel.PolicyViolation)
	default:
	}
	return model
}

func (p *plan) wantNoIdempotence() {
	if p.options.Sequencing == engine.SequenceAlways {
		p.options.Sequencing = engine.SequenceIfPossible
	}
}

func (p *plan) chooseTransactions(d dice) {
	p.acks, p.holds, p.aborts, p.closes = acksAll, false, false, false
	p.options.AllReplicas = true
	p.options.Transactional, p.options.Sequencing, p.options.Relaxed = true, engine.SequenceAlways, false
	p.options.CoordinatorRetries = pick(d, 2, endlessRetries, endlessRetries)
	// Another cluster is the end of a transactional producer.
	p.strikes = slices.DeleteFunc(p.strikes, func(f fault) bool { return f == replacement })
	switch {
	case p.version < 25:
		p.protocol = txn.FixedEpoch
	case p.version < 40 || d.percent(30):
		p.protocol = txn.Explicit
	default:
		p.protocol = txn.Implicit
	}
}

func (p *plan) chooseProducerID(d dice, theme theme) {
	if p.options.Sequencing == engine.SequenceNever {
		return
	}
	if d.percent(12) {
		p.producerID = pick(d, producerIDSlow, producerIDRefusedAtFirst, producerIDNever)
	}
	if p.producerID == producerIDNever {
		p.options.Sequencing = engine.SequenceIfPossible
	}
	if d.percent(15) {
		p.firstEpoch = math.MaxInt16 - int16(d.IntN(2))
	}
	if p.producerID == producerIDPrompt && !p.release.RejectsUnknownProducers && (theme.wraps || d.percent(15)) {
		p.firstSequence = math.MaxInt32 - d.Int64N(20)
	}
}

// patient says that no batch can run out of retries.
func (p *plan) patient() bool { return p.options.Retries == endlessRetries }

func (p *plan) String() string {
	var faults []string
	for f, name := range faultNames {
		if p.allows[f] {
			faults = append(faults, name)
		}
	}
	options := p.options
	options.Backoff, options.LookupBackoff = nil, nil // Their addresses would differ between runs.
	return fmt.Sprintf("%s: acks=%d rtt=%v backoff=%v protocol=%d permission=%d faults=[%s]\ncluster %+v\noptions %+v",
		personalityNames[p.personality], p.acks, p.rtt, p.backoff, p.protocol, p.permission, strings.Join(faults, " "), p.cluster, options)
}

package engine_test

// path is a situation that the seeds have to reach for the simulation to be worth anything.
type path uint8

const (
	pathDeepWindow path = iota
	pathDuplicateRecognised
	pathFound
	pathFoundForgotten
	pathFoundOnTooFewReplicas
	pathFailedRead
	pathReadEnded
	pathOvertaken
	pathAskedAgain
	pathEpochBump
	pathMaybeWrittenRenumbered
	pathAbandonedMaybeWritten
	pathEpochExhausted
	pathSequenceWrap
	pathSplitInHalves
	pathSplitByInvalidRecords
	pathMaybeWrittenNotSplit
	pathLateWrite
	pathForgotten
	pathUnknownProducer
	pathTruncation
	pathZombieWrite
	pathHint
	pathStaleReport
	pathRecreation
	pathReplacement
	pathUnnumbered
	pathLateProducerID
	pathUnreachable
	pathThrottle
	pathSecondConn
	pathConnChange
	pathClosedConn
	pathSharedPartition
	pathExpiredOnWire
	pathAbortedOnWire
	pathBufferFull
	pathAskedBackoff
	pathCommitExplicit
	pathCommitImplicit
	pathAddsSideBySide
	pathUnprobedTransaction
	pathOffsetsBesideRecords
	pathOffsetsAgain
	pathOffsetsRefused
	pathAbortAfterFailure
	pathEpochRenewed
	pathLateCoordinatorRequest
	pathRewind
	pathCutToSize
	pathFailedTogether
	pathQueueOutOfRetries
	pathDuplicateSequence
	pathIDReplaced
	pathFallback
	pathRelease
	pathReleaseInTransaction
	pathReleaseAfterResend
	pathTakenBack
	pathTakenBackWhileEncoding
	pathUploadLost
	pathStarved
	pathStoppedInFlight
	pathStoppedAcked
	pathStoppedInBatch
	pathStoppedTopic
	pathStoppedUnnumbered
	pathEarlierFailure
	pathResumed
	pathKinds
)

var pathNames = [pathKinds]string{
	pathDeepWindow:             "more than five batches in flight",
	pathDuplicateRecognised:    "a resend recognised by the broker",
	pathFound:                  "a success by reading",
	pathFoundForgotten:         "the same from a broker that has forgotten the producer",
	pathFoundOnTooFewReplicas:  "a batch found where that does not show enough replicas",
	pathFailedRead:             "a failed read",
	pathReadEnded:              "READ withdrawn after a deep window",
	pathOvertaken:              "a maybe-written batch failed behind a later success",
	pathAskedAgain:             "a success held while an earlier batch was resent",
	pathEpochBump:              "a batch renumbered",
	pathMaybeWrittenRenumbered: "a maybe-written batch renumbered",
	pathAbandonedMaybeWritten:  "a maybe-written batch failed instead of renumbered",
	pathEpochExhausted:         "a new producer ID after the last epoch",
	pathSequenceWrap:           "a sequence wrap",
	pathSplitInHalves:          "a split in halves",
	pathSplitByInvalidRecords:  "a split by named invalid records",
	pathMaybeWrittenNotSplit:   "a maybe-written batch refused for its contents",
	pathLateWrite:              "a write from a closed connection",
	pathForgotten:              "a forgotten producer",
	pathUnknownProducer:        "UNKNOWN_PRODUCER_ID",
	pathTruncation:             "a truncated log",
	pathZombieWrite:            "a write to a zombie leader",
	pathHint:                   "a leader hint",
	pathStaleReport:            "stale metadata",
	pathRecreation:             "a re-created topic",
	pathReplacement:            "a replaced cluster",
	pathUnnumbered:             "sending without a producer ID",
	pathLateProducerID:         "taking up a late producer ID",
	pathUnreachable:            "a failed dial",
	pathThrottle:               "throttling",
	pathSecondConn:             "a second connection to a broker",
	pathConnChange:             "a partition moved to another connection",
	pathClosedConn:             "a connection given up",
	pathSharedPartition:        "a Relaxed partition on two connections",
	pathExpiredOnWire:          "DeliveryTimeout on the wire",
	pathAbortedOnWire:          "Abort on the wire",
	pathBufferFull:             "a full partition",
	pathAskedBackoff:           "a backoff that the shell is asked for",
	pathCommitExplicit:         "a commit under the first protocol",
	pathAddsSideBySide:         "several AddPartitionsToTxn under way",
	pathUnprobedTransaction:    "a batch behind the first of its transaction",
	pathOffsetsBesideRecords:   "offsets sent beside the records",
	pathOffsetsAgain:           "offsets sent again after slow records",
	pathOffsetsRefused:         "offsets of a former member",
	pathCommitImplicit:         "a commit under the second protocol",
	pathAbortAfterFailure:      "an abort after a failed record",
	pathEpochRenewed:           "an epoch renewed by the coordinator",
	pathLateCoordinatorRequest: "a late request to the coordinator",
	pathRewind:                 "sequences rewound",
	pathCutToSize:              "a batch cut to the topic's size limit",
	pathFailedTogether:         "records that may be at fault refused together",
	pathQueueOutOfRetries:      "a batch out of retries before its first attempt",
	pathDuplicateSequence:      "DUPLICATE_SEQUENCE_NUMBER",
	pathIDReplaced:             "a new producer ID after a refused epoch",
	pathFallback:               "no sequences after a refused producer ID",
	pathRelease:                "an upload released",
	pathReleaseInTransaction:   "an upload released in a transaction",
	pathReleaseAfterResend:     "an upload released behind a batch that was sent again",
	pathTakenBack:              "an upload taken back",
	pathTakenBackWhileEncoding: "an upload taken back under its writer",
	pathUploadLost:             "an upload lost with its connection",
	pathStarved:                "a request starved by uploads",
	pathStoppedInFlight:        "Gapless: a batch refused behind a failure",
	pathStoppedAcked:           "Gapless: a batch acknowledged behind a failure",
	pathStoppedInBatch:         "Gapless: a batch written up to its bad record",
	pathStoppedTopic:           "Gapless: a failure without a partition",
	pathStoppedUnnumbered:      "Gapless: a failure without sequences",
	pathEarlierFailure:         "Gapless: a failure ahead of one that was known",
	pathResumed:                "Gapless: a success after a resume",
}

func (w *world) reach(p path) { w.reached[p] = true }

func (w *world) reachIf(p path, reached bool) { w.reached[p] = w.reached[p] || reached }

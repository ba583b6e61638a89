package kafkamodel

// Release is how the brokers' version shows in their responses. The zero value is a current Kafka.
type Release struct {
	RejectsUnknownProducers bool // up to 2.4: without state, only sequence 0 is accepted
	NamesNoInvalidRecords   bool // before 2.4: INVALID_RECORD does not say which records
	VerifiesNoTransactions  bool // before 3.6: a write need not belong to an open transaction
	GivesNoHints            bool // before 3.7: NOT_LEADER_OR_FOLLOWER does not name the leader
}

// Topic is one incarnation of a topic. Re-creating it, or replacing the cluster, makes another.
type Topic struct {
	Partitions    []*Partition
	MaxBatchBytes int
	// Name and Coordinator are needed for transactional batches.
	Name        string
	Coordinator *Coordinator
	Personality *Personality // shared by a cluster's topics

	release Release
	deleted bool
}

// NewTopic returns an empty topic with one partition for each leader.
func NewTopic(release Release, maxBatchBytes int, leaders []int32) *Topic {
	topic := &Topic{release: release, MaxBatchBytes: maxBatchBytes, Personality: new(Personality)}
	for _, leader := range leaders {
		topic.Partitions = append(topic.Partitions, &Partition{Leader: leader, Log: newLog()})
	}
	return topic
}

// Delete makes the topic refuse every batch, including those that wait for replication.
func (t *Topic) Delete() { t.deleted = true }

// Response is a broker's response for one partition.
type Response struct {
	Code           Code
	Offset         int64
	InvalidRecords []int // the invalid records, by index
	Hint           *Hint

	// The rest is not on the wire.
	Duplicate bool // recognised, and not appended again
	Skipped   bool // refused, but its sequences are spent
	Stateless bool // the broker had no state for the producer, and so no sequence to expect
	Stray     bool // given by a zombie leader

	partition *Partition
	log       *Log
	end       int64
}

// Accepted reports whether the broker holds the batch to be in its log.
func (r Response) Accepted() bool { return r.Code == None || r.Code == DuplicateSequenceNumber }

// Hint names a partition's current leader.
type Hint struct{ Leader, LeaderEpoch int32 }

// Produce offers a batch to a broker. It is the whole of an acks=0 or acks=1 write; under acks=all the response must
// then pass through AwaitReplicas.
func (t *Topic) Produce(broker, partition int32, batch Batch) Response {
	if t.deleted || int(partition) >= len(t.Partitions) {
		return refusal(UnknownTopicOrPartition)
	}
	p := t.Partitions[partition]
	log := p.logAt(broker)
	if log == nil {
		return t.notLeader(p)
	}
	// Only a transaction's first write to a partition is checked with the coordinator.
	state := log.producers[batch.Producer]
	if batch.Transactional && !t.release.VerifiesNoTransactions && (!state.inTransaction || state.epoch != batch.Epoch) {
		if code := t.Coordinator.verify(batch.Epoch, PartitionName{t.Name, partition}); code != None {
			return refusal(code)
		}
	}
	if code := t.Personality.checkProducer(batch); code != None {
		return refusal(code)
	}
	stateless := !log.Knows(batch.Producer)
	response := t.admit(log, batch)
	response.Stateless, response.Stray, response.partition, response.log = stateless, log != p.Log, p, log
	return response
}

// admit checks a batch and appends it, unless it is a duplicate that is still remembered.
func (t *Topic) admit(log *Log, batch Batch) Response {
	advanced := t.Personality.AdvancesBeforeValidating && batch.Producer != NoProducer
	if advanced {
		if code := log.advanceFirst(batch); code != None {
			return Response{Code: code, Offset: -1, end: log.end()}
		}
	}
	if response := t.validate(batch); response.Code != None {
		if part := t.validPart(batch); t.Personality.WritesPartOfRefusedBatch && len(part.Records) > 0 {
			t.append(log, part)
		}
		response.Skipped = advanced
		return response
	}
	if advanced {
		return t.append(log, batch)
	}
	if entry, ok := log.remembered(batch); ok {
		return Response{Offset: entry.Offset, Duplicate: true, end: entry.End()}
	}
	unchecked := t.Personality.SkipsFirstCheck && batch.Transactional && !log.producers[batch.Producer].inTransaction
	if code := log.checkSequence(batch, t.release); code != None && (!unchecked || code != OutOfOrderSequenceNumber) {
		return refusal(code)
	}
	return t.append(log, batch)
}

func (t *Topic) validate(batch Batch) Response {
	invalid := batch.invalidRecords()
	switch {
	case batch.size() > t.MaxBatchBytes:
		return refusal(MessageTooLarge)
	case invalid == nil:
		return Response{}
	case t.release.NamesNoInvalidRecords:
		return refusal(InvalidRecord)
	}
	return Response{Code: InvalidRecord, Offset: -1, InvalidRecords: invalid}
}

func (t *Topic) append(log *Log, batch Batch) Response {
	entry := Entry{Batch: batch, Offset: log.end()}
	if t.Personality.LeavesHoles {
		entry.Offset += int64(len(log.entries) % 3)
	}
	log.append(entry)
	return Response{Offset: entry.Offset, end: entry.End()}
}

// AwaitReplicas ends the acks=all wait of a batch that Produce accepted some time ago. An error from here leaves
// the batch in whichever logs it has reached.
func (t *Topic) AwaitReplicas(accepted Response) Response {
	p, log := accepted.partition, accepted.log
	switch {
	case !accepted.Accepted():
		return accepted
	case t.deleted:
		return refusal(UnknownTopicOrPartition)
	case log == p.Log:
		log.committed = max(log.committed, accepted.end)
		return accepted
	case p.zombie == nil || log != p.zombie.log:
		return t.notLeader(p)
	case accepted.end <= log.committed:
		return accepted
	}
	return refusal(RequestTimedOut)
}

func (t *Topic) notLeader(p *Partition) Response {
	response := refusal(NotLeaderOrFollower)
	if !t.release.GivesNoHints && p.Leader != NoLeader {
		response.Hint = &Hint{Leader: p.Leader, LeaderEpoch: p.LeaderEpoch}
	}
	return response
}

func refusal(code Code) Response { return Response{Code: code, Offset: -1} }

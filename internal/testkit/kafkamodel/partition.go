package kafkamodel

// NoLeader is the leader of a partition during an election.
const NoLeader = -1

// Partition is the leadership of one partition, and the log that consumers will read.
type Partition struct {
	Leader      int32
	LeaderEpoch int32
	Log         *Log

	zombie *zombie
}

// zombie is a deposed leader that has not heard of it. It goes on appending to a log that nobody replicates.
type zombie struct {
	broker int32
	log    *Log
}

// Elect hands the partition to a replica that lags by up to lag uncommitted batches, and returns the batches that
// are lost with the old leader.
func (p *Partition) Elect(leader int32, lag int) (lost []Entry) {
	deposed := p.Log
	p.Leader, p.Log, p.zombie = leader, deposed.follower(lag), nil
	p.LeaderEpoch++
	return deposed.entries[len(p.Log.entries):]
}

// ElectUnnoticed is Elect, except that the old leader goes on serving until BuryZombie or the next election.
func (p *Partition) ElectUnnoticed(leader int32, lag int) (lost []Entry) {
	deposed := zombie{broker: p.Leader, log: p.Log}
	lost = p.Elect(leader, lag)
	if deposed.broker != leader {
		p.zombie = &deposed
	}
	return lost
}

// BuryZombie tells a deposed leader the news.
func (p *Partition) BuryZombie() { p.zombie = nil }

// logAt returns the log that a broker believes it leads, or nil.
func (p *Partition) logAt(broker int32) *Log {
	switch {
	case broker == p.Leader:
		return p.Log
	case p.zombie != nil && broker == p.zombie.broker:
		return p.zombie.log
	}
	return nil
}

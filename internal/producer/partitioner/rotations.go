package partitioner

import (
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// stallTime is how long a rack may acknowledge nothing before records go elsewhere. A
// backlog alone is no reason, or the busiest producers would save the least.
const stallTime = 2 * time.Second

// Rotations places the records that [Sticky] leaves open. It goes by the engine's
// queues, so it belongs under the engine's lock.
type Rotations struct {
	rack   string
	log    logging.Logger
	inRack map[int32]bool // by broker
	topics map[string]*topicRotation
}

type topicRotation struct {
	rotation
	writable, preferred []int32 // the second was chosen from the first
	chosenAt            mono.Time
	rackLogged          bool
}

// NewRotations returns those of a producer in the given rack, which may be empty.
func NewRotations(rack string, log logging.Logger) *Rotations {
	return &Rotations{rack: rack, log: log, inRack: map[int32]bool{}, topics: map[string]*topicRotation{}}
}

// SetBrokers takes the racks of a Metadata response.
func (rs *Rotations) SetBrokers(brokers []kmsg.MetadataResponseBroker) {
	for _, b := range brokers {
		rs.inRack[b.NodeID] = rs.rack != "" && b.Rack != nil && *b.Rack == rs.rack
	}
}

// Pick returns the partition for an entry that has Among. The caller appends the
// record to it before it picks again.
func (rs *Rotations) Pick(e *Entry, queue func(partition int32) engine.QueueState) int32 {
	name := e.Message.Source.Topic
	t := rs.topics[name]
	if t == nil {
		t = new(topicRotation)
		rs.topics[name] = t
	}
	among := e.Among
	if e.preferRack {
		if !sameList(among, t.writable) || e.Accepted.Sub(t.chosenAt) >= surveyGap {
			t.preferred, t.chosenAt = rs.preferred(name, among, e.Accepted, queue), e.Accepted
		}
		t.writable, among = among, t.preferred
	}
	return t.pick(among, e.Size, e.Accepted, queue)
}

// preferred returns the partitions whose leaders are in the rack (KIP-1123), or all if
// none of those takes records.
func (rs *Rotations) preferred(name string, writable []int32, now mono.Time, state queues) []int32 {
	var local []int32
	allKnown, waiting, acked := true, false, false
	for _, partition := range writable {
		queue := state(partition)
		if allKnown = allKnown && queue.Broker >= 0; rs.inRack[queue.Broker] {
			local = append(local, partition)
			waiting = waiting || !queue.Oldest.IsZero() && now.Sub(queue.Oldest) > stallTime
			acked = acked || now.Sub(queue.LastAck) <= stallTime
		}
	}
	if len(local) > 0 && (acked || !waiting) {
		return local
	}
	if t := rs.topics[name]; len(local) == 0 && allKnown && !t.rackLogged {
		t.rackLogged = true
		rs.log.Log(slog.LevelWarn, "PreferRack finds no leader whose broker.rack is RackID, so records go to any rack",
			logging.Topic(name), slog.String("rack", rs.rack))
	}
	return writable
}

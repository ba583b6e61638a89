package kafkatest

import (
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// relayReplication has the nodes reach each other through a link. Controllers stay direct.
func (c *Cluster) relayReplication(layout []endpoints) error {
	c.replication = faultnet.New(0)
	for i, node := range layout {
		relays, err := c.replication.Listen([]string{node.internal})
		if err != nil {
			return err
		}
		layout[i].internalAdvertised = relays[0]
	}
	return nil
}

// Lag keeps a broker from receiving what it fetches from leaders, until catchUp is called.
// It goes on serving, and counts as in sync for replica.lag.time.max.ms, so it can be made
// leader of a partition whose end it lacks. It needs [RealOptions.RelayReplication].
func (c *Cluster) Lag(follower int32) (catchUp func(), err error) {
	if c.replication == nil {
		return nil, errors.New("a follower can lag only with RelayReplication")
	}
	release := make(chan struct{})
	remove := c.replication.OnAnswer(func(answer *faultnet.Answer) faultnet.Verdict {
		if isFetchOf(follower, answer.Request) {
			return faultnet.Hold(release)
		}
		return faultnet.Pass()
	})
	return sync.OnceFunc(func() {
		remove()
		close(release)
	}), nil
}

func isFetchOf(follower int32, request *faultnet.Request) bool {
	if request.Key != kmsg.Fetch {
		return false
	}
	body, err := request.Decode()
	if err != nil {
		return false
	}
	const firstWithReplicaState = 15
	fetch := body.(*kmsg.FetchRequest)
	if fetch.Version >= firstWithReplicaState {
		return fetch.ReplicaState.ID == follower
	}
	return fetch.ReplicaID == follower
}

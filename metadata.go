package saramapipe

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/errcode"
)

const (
	// Refreshes that follow each other closely are spaced by pauses that double
	// between these bounds.
	leastRefreshGap = 10 * time.Millisecond
	mostRefreshGap  = 100 * time.Millisecond
	// replacedAfter is how many refreshes in a row must find only a foreign
	// cluster, at a seed address, before it counts as ours.
	replacedAfter = 3
	// secondOpinionGap is the least time between two changes of the broker that
	// is asked, since each costs a connection and a login.
	secondOpinionGap = time.Second
)

var errNoBrokers = errors.New("saramapipe: a Metadata response lists no brokers")

// metadataKeeper is the goroutine that fetches the leaders that the engine asks for.
type metadataKeeper struct {
	producer      *Producer
	control       control
	known         map[string]engine.TopicMetadata // the latest, for each topic fetched before
	failing       bool
	foreignSeeds  int  // refreshes in a row that found nothing else
	routine       bool // the timer, and no failure, asked for the next refresh
	changedSource time.Time
}

func (p *Producer) keepMetadata() {
	k := metadataKeeper{
		producer: p,
		control:  control{settings: p.settings, cluster: p.cluster},
		known:    map[string]engine.TopicMetadata{},
	}
	defer k.control.close()

	var periodic <-chan time.Time
	if every := p.settings.sarama.Metadata.RefreshFrequency; every > 0 {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		periodic = ticker.C
	}
	gaps := newBackoff(leastRefreshGap, mostRefreshGap)
	for {
		if len(p.metadataWanted) == 0 {
			gaps.reset()
		}
		select {
		case <-p.metadataWanted:
			k.refresh()
			k.routine = false
			sleep(p.ctx, gaps.next())
		case <-periodic:
			k.routine = len(p.metadataWanted) == 0
			p.update(func(time.Time) { p.engine.MarkAllStale() })
		case <-p.ctx.Done():
			return
		}
	}
}

func (k *metadataKeeper) refresh() {
	p := k.producer
	var refresh engine.Refresh
	p.update(func(time.Time) { refresh = p.engine.BeginRefresh() })
	if len(refresh.Topics) == 0 {
		return
	}

	metadata, replaced, err := k.fetch(refresh)
	if p.ctx.Err() != nil {
		return
	}
	// The partitioners' lists come from the client, so it should see what we saw.
	// Of a topic that is new to us, it has just been asked. An idle topic that was
	// deleted would come back if the client named it.
	if !refresh.Idle && (err != nil || slices.ContainsFunc(refresh.Topics, k.isKnown)) {
		p.clientRefresher.refresh(refresh.Topics)
	}
	if err != nil {
		logf("refreshing metadata failed: %v", err)
		k.failing = true
		p.update(func(now time.Time) { p.engine.RefreshFailed(refresh, err, now) })
		return
	}
	if k.failing {
		k.failing = false
		p.clusterBack.raise()
	}

	reports := topicReports(refresh.Topics, metadata)
	p.update(func(now time.Time) {
		// Under the engine's lock, so that no lane can pass for a member of a new
		// cluster while it still holds batches numbered for the old one.
		moved := p.cluster.adopt(metadata)
		for _, l := range p.lanes {
			if replaced || slices.Contains(moved, l.state.Broker) {
				l.broker.reconnect(fmt.Errorf("saramapipe: broker %d has moved", l.state.Broker))
			}
		}
		if replaced {
			p.transactor.loseCluster()
			p.engine.ClusterReplaced(now)
		}
		p.engine.Refreshed(refresh, reports, now)
	})
	k.remember(refresh.Topics, reports)
}

func (k *metadataKeeper) isKnown(topic string) bool {
	_, known := k.known[topic]
	return known
}

// remember notes the reports, and turns to another broker if a failure has brought
// no news. One that has lost its controller repeats what it last knew for ever.
func (k *metadataKeeper) remember(topics []string, reports []engine.TopicMetadata) {
	news := false
	for i, report := range reports {
		last, known := k.known[topics[i]]
		news = news || !known || report.ID != last.ID || !maps.Equal(report.Leaders, last.Leaders)
		k.known[topics[i]] = report
	}
	if !news && !k.routine && time.Since(k.changedSource) >= secondOpinionGap {
		k.changedSource = time.Now()
		k.control.close()
	}
}

// fetch prefers any broker of our own cluster. Another cluster is taken to have
// replaced ours only if a seed leads to it and ours stays away.
func (k *metadataKeeper) fetch(refresh engine.Refresh) (metadata *kmsg.MetadataResponse, replaced bool, err error) {
	p := k.producer
	var foreign *kmsg.MetadataResponse
	response, err := k.control.ask(p.ctx,
		func() kmsg.Request {
			request := p.cluster.metadataRequest(refresh.Topics)
			request.AllowAutoTopicCreation = request.AllowAutoTopicCreation && !refresh.Idle
			return request
		},
		func(address string, response kmsg.Response) error {
			metadata := response.(*kmsg.MetadataResponse)
			if len(metadata.Brokers) == 0 {
				return errNoBrokers
			}
			err := p.cluster.checkMember(address, metadata)
			if err != nil && p.cluster.isSeed(address) {
				foreign = metadata
			}
			return err
		})

	if err == nil || foreign == nil {
		k.foreignSeeds = 0
		metadata, _ = response.(*kmsg.MetadataResponse)
		return metadata, false, err
	}
	if k.foreignSeeds++; k.foreignSeeds < replacedAfter {
		return nil, false, err
	}
	k.foreignSeeds = 0
	logf("cluster %s is gone, and the seed addresses lead to %s; producing there", p.cluster.knownID(), *foreign.ClusterID)
	return foreign, true, nil
}

// topicReports translates metadata into one report for each of the topics.
func topicReports(topics []string, metadata *kmsg.MetadataResponse) []engine.TopicMetadata {
	listed := make(map[int32]bool, len(metadata.Brokers))
	for _, b := range metadata.Brokers {
		listed[b.NodeID] = b.NodeID >= 0
	}
	byName := make(map[string]*kmsg.MetadataResponseTopic, len(metadata.Topics))
	for i := range metadata.Topics {
		if name := metadata.Topics[i].Topic; name != nil {
			byName[*name] = &metadata.Topics[i]
		}
	}

	reports := make([]engine.TopicMetadata, len(topics))
	for i, name := range topics {
		report := &reports[i]
		report.Missing = sarama.ErrUnknownTopicOrPartition
		topic := byName[name]
		if topic == nil {
			continue
		}
		if code := topic.ErrorCode; code != 0 {
			report.Missing, report.Permanent = sarama.KError(code), !errcode.Retriable(errcode.Code(code))
		}
		report.ID = topic.TopicID
		report.Leaders = make(map[int32]engine.Leader, len(topic.Partitions))
		for _, partition := range topic.Partitions {
			leader := engine.Leader{Broker: partition.Leader, Epoch: partition.LeaderEpoch}
			if !listed[partition.Leader] || sarama.KError(partition.ErrorCode) == sarama.ErrLeaderNotAvailable {
				leader.Err = sarama.ErrLeaderNotAvailable
			}
			report.Leaders[partition.Partition] = leader
		}
	}
	return reports
}

package protocol

import (
	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
)

// MetadataRequest asks for the brokers and the given topics, which may be none.
func MetadataRequest(conf *sarama.Config, topics []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.Version = sarama.NewMetadataRequest(conf.Version, nil).Version
	request.AllowAutoTopicCreation = conf.Metadata.AllowAutoTopicCreation
	request.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // nil would mean all
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	return request
}

// TopicMetadata returns what a Metadata response says of each of the topics, in order. access says
// that their authorised operations were asked for.
func TopicMetadata(topics []string, metadata *kmsg.MetadataResponse, access bool) []engine.TopicMetadata {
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

	all := make([]engine.TopicMetadata, len(topics))
	for i, name := range topics {
		entry := &all[i]
		entry.Missing = sarama.ErrUnknownTopicOrPartition
		topic := byName[name]
		if topic == nil {
			continue
		}
		if code := topic.ErrorCode; code != 0 {
			entry.Missing, entry.Permanent = sarama.KError(code), !errcode.Retriable(errcode.Code(code))
		}
		if access && topic.ErrorCode == 0 && metadata.Version >= firstAuthorizedMetadata {
			entry.NoRead = whyNoRead(topic)
			entry.MayRead = entry.NoRead == nil
		}
		entry.ID = topic.TopicID
		entry.Leaders = make(map[int32]engine.Leader, len(topic.Partitions))
		for _, partition := range topic.Partitions {
			leader := engine.Leader{Broker: partition.Leader, Epoch: partition.LeaderEpoch}
			if !listed[partition.Leader] || sarama.KError(partition.ErrorCode) == sarama.ErrLeaderNotAvailable {
				leader.Err = sarama.ErrLeaderNotAvailable
			}
			entry.Leaders[partition.Partition] = leader
		}
	}
	return all
}

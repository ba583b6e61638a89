package mocks

import (
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// handle carries out a request, or refuses it with a code. It returns nil for a
// request that the broker does not serve.
func (b *Broker) handle(request kmsg.Request, refusal sarama.KError) kmsg.Response {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch request := request.(type) {
	case *kmsg.ApiVersionsRequest:
		return apiVersions(refusal)
	case *kmsg.MetadataRequest:
		return b.metadata(request, refusal)
	case *kmsg.InitProducerIDRequest:
		b.producerIDs++
		return &kmsg.InitProducerIDResponse{ErrorCode: int16(refusal), ProducerID: b.producerIDs}
	case *kmsg.ProduceRequest:
		return b.produce(request, refusal)
	}
	return b.coordinate(request, refusal)
}

func (b *Broker) hostPort() (string, int32) {
	host, portText, _ := net.SplitHostPort(b.address)
	port, _ := strconv.Atoi(portText) // The address is our own.
	return host, int32(port)
}

// apiVersions offers every API, so that a script can answer any of them.
func apiVersions(refusal sarama.KError) kmsg.Response {
	response := kmsg.NewPtrApiVersionsResponse()
	response.ErrorCode = int16(refusal)
	for key := range int16(kmsg.MaxKey + 1) {
		if request := kmsg.RequestForKey(key); request != nil {
			response.ApiKeys = append(response.ApiKeys,
				kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: request.MaxVersion()})
		}
	}
	return response
}

func (b *Broker) metadata(request *kmsg.MetadataRequest, refusal sarama.KError) kmsg.Response {
	host, port := b.hostPort()
	response := kmsg.NewPtrMetadataResponse()
	response.ControllerID = BrokerID
	response.Brokers = []kmsg.MetadataResponseBroker{{NodeID: BrokerID, Host: host, Port: port}}

	var names []string
	for _, topic := range request.Topics {
		if topic.Topic != nil {
			names = append(names, *topic.Topic)
		}
	}
	if request.Topics == nil {
		names = slices.Sorted(maps.Keys(b.topics))
	}
	for _, name := range names {
		topic := kmsg.NewMetadataResponseTopic()
		topic.Topic = &name
		switch log := b.topics[name]; {
		case refusal != sarama.ErrNoError:
			topic.ErrorCode = int16(refusal)
		case log == nil:
			topic.ErrorCode = int16(sarama.ErrUnknownTopicOrPartition)
		default:
			topic.TopicID = log.id
			for i := range log.partitions {
				topic.Partitions = append(topic.Partitions, kmsg.MetadataResponseTopicPartition{
					Partition: int32(i), Leader: BrokerID, Replicas: []int32{BrokerID}, ISR: []int32{BrokerID},
				})
			}
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

func (b *Broker) produce(request *kmsg.ProduceRequest, refusal sarama.KError) kmsg.Response {
	response := kmsg.NewPtrProduceResponse()
	for _, topic := range request.Topics {
		log := b.topics[topic.Topic]
		for _, candidate := range b.topics {
			if candidate.id == topic.TopicID {
				log = candidate
			}
		}
		answers := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, partition := range topic.Partitions {
			offset, code := int64(-1), refusal
			if code == sarama.ErrNoError {
				offset, code = log.append(partition.Partition, partition.Records)
			}
			answer := kmsg.NewProduceResponseTopicPartition()
			answer.Partition, answer.BaseOffset, answer.ErrorCode = partition.Partition, offset, int16(code)
			answers.Partitions = append(answers.Partitions, answer)
		}
		response.Topics = append(response.Topics, answers)
	}
	return response
}

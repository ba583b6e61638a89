package mocks

import (
	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// coordinate agrees to a request of a transaction, or refuses it with a code. It
// keeps no state, and returns nil for any other request.
func (b *Broker) coordinate(request kmsg.Request, refusal sarama.KError) kmsg.Response {
	code := int16(refusal)
	switch request := request.(type) {
	case *kmsg.FindCoordinatorRequest:
		host, port := b.hostPort()
		response := &kmsg.FindCoordinatorResponse{ErrorCode: code, NodeID: BrokerID, Host: host, Port: port}
		for _, key := range request.CoordinatorKeys {
			response.Coordinators = append(response.Coordinators,
				kmsg.FindCoordinatorResponseCoordinator{Key: key, ErrorCode: code, NodeID: BrokerID, Host: host, Port: port})
		}
		return response

	case *kmsg.AddPartitionsToTxnRequest:
		response := kmsg.NewPtrAddPartitionsToTxnResponse()
		for _, topic := range request.Topics {
			answers := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				answers.Partitions = append(answers.Partitions,
					kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: partition, ErrorCode: code})
			}
			response.Topics = append(response.Topics, answers)
		}
		return response

	case *kmsg.AddOffsetsToTxnRequest:
		return &kmsg.AddOffsetsToTxnResponse{ErrorCode: code}

	case *kmsg.TxnOffsetCommitRequest:
		response := kmsg.NewPtrTxnOffsetCommitResponse()
		for _, topic := range request.Topics {
			answers := kmsg.TxnOffsetCommitResponseTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				answers.Partitions = append(answers.Partitions,
					kmsg.TxnOffsetCommitResponseTopicPartition{Partition: partition.Partition, ErrorCode: code})
			}
			response.Topics = append(response.Topics, answers)
		}
		return response

	case *kmsg.DescribeTransactionsRequest:
		return kmsg.NewPtrDescribeTransactionsResponse() // It keeps no state to describe.
	case *kmsg.EndTxnRequest:
		return &kmsg.EndTxnResponse{ErrorCode: code, ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch}
	}
	return nil
}

// Package sink is a broker that counts records and discards them, so that a
// client is the only limit.
package sink

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/serverwire"
)

// Topic is the broker's only topic.
const Topic = "sink"

const (
	brokerID = 1
	// recordCountAt is where a record batch says how many records it holds.
	recordCountAt = 57
)

var versions = []kmsg.ApiVersionsResponseApiKey{
	{ApiKey: kmsg.Produce.Int16(), MaxVersion: 11},
	{ApiKey: kmsg.Fetch.Int16(), MaxVersion: 4}, // librdkafka infers the record format from it
	{ApiKey: kmsg.Metadata.Int16(), MaxVersion: 12},
	{ApiKey: kmsg.ApiVersions.Int16(), MaxVersion: 4},
	{ApiKey: kmsg.InitProducerID.Int16(), MaxVersion: 4},
}

// Broker is a running sink.
type Broker struct {
	*serverwire.Server
	ends []atomic.Int64 // by partition
}

// Start starts a broker on loopback.
func Start(partitions int32) (_ *Broker, err error) {
	b := &Broker{ends: make([]atomic.Int64, partitions)}
	if b.Server, err = serverwire.Listen(b.serve); err != nil {
		return nil, err
	}
	return b, nil
}

// Records returns how many records have arrived.
func (b *Broker) Records() int64 {
	var sum int64
	for i := range b.ends {
		sum += b.ends[i].Load()
	}
	return sum
}

func (b *Broker) serve(_ context.Context, conn net.Conn) {
	reader := bufio.NewReader(conn)
	var in, out []byte
	for {
		var err error
		if in, err = serverwire.ReadFrame(reader, in, serverwire.MaxSize); err != nil {
			return
		}
		header, request, err := parse(in)
		if err != nil {
			return
		}
		answer, err := b.answer(request, conn.LocalAddr().(*net.TCPAddr))
		if err != nil {
			return
		}
		out = header.EncodeResponse(out, answer)
		if _, err := conn.Write(out); err != nil {
			return
		}
	}
}

func parse(frame []byte) (serverwire.Header, kmsg.Request, error) {
	header, body, err := serverwire.ParseRequest(frame)
	if err != nil {
		return header, nil, err
	}
	if header.Key == kmsg.ApiVersions { // its version may be one that kmsg cannot read
		return header, header.NewRequest(), nil
	}
	request, err := header.DecodeRequest(body)
	return header, request, err
}

func (b *Broker) answer(request kmsg.Request, self *net.TCPAddr) (kmsg.Response, error) {
	switch answer := request.ResponseKind().(type) {
	case *kmsg.ApiVersionsResponse:
		if answer.ApiKeys = versions; answer.Version > 4 {
			answer.Version, answer.ErrorCode = 0, kerr.UnsupportedVersion.Code
		}
		return answer, nil
	case *kmsg.InitProducerIDResponse:
		answer.ProducerID = 1
		return answer, nil
	case *kmsg.MetadataResponse:
		answer.Brokers = []kmsg.MetadataResponseBroker{{NodeID: brokerID, Host: self.IP.String(), Port: int32(self.Port)}}
		answer.ControllerID = brokerID
		topic := kmsg.MetadataResponseTopic{Topic: new(Topic), TopicID: [16]byte{1}}
		replicas := []int32{brokerID}
		for partition := range int32(len(b.ends)) {
			topic.Partitions = append(topic.Partitions,
				kmsg.MetadataResponseTopicPartition{Partition: partition, Leader: brokerID, Replicas: replicas, ISR: replicas})
		}
		answer.Topics = []kmsg.MetadataResponseTopic{topic}
		return answer, nil
	case *kmsg.ProduceResponse:
		return answer, b.discard(request.(*kmsg.ProduceRequest), answer)
	default:
		return nil, fmt.Errorf("%s is not served", kmsg.NameForKey(request.Key()))
	}
}

func (b *Broker) discard(request *kmsg.ProduceRequest, answer *kmsg.ProduceResponse) error {
	for _, topic := range request.Topics {
		results := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		for i, batch := range topic.Partitions {
			if batch.Partition < 0 || int(batch.Partition) >= len(b.ends) || len(batch.Records) < recordCountAt+4 {
				return fmt.Errorf("a bad batch for partition %d", batch.Partition)
			}
			count := int64(binary.BigEndian.Uint32(batch.Records[recordCountAt:]))
			results[i].Default()
			results[i].Partition, results[i].BaseOffset = batch.Partition, b.ends[batch.Partition].Add(count)-count
		}
		answer.Topics = append(answer.Topics, kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: results})
	}
	return nil
}

package audit

import (
	"slices"

	"github.com/IBM/sarama"
)

// Track submits a message that is about to be sent, and adds its ID header.
func (l *Ledger) Track(msg *sarama.ProducerMessage) ID { return l.TrackFrom(0, msg) }

// TrackFrom is Track for one of several goroutines that send at the same time.
func (l *Ledger) TrackFrom(sender Sender, msg *sarama.ProducerMessage) ID {
	record := Record{Topic: msg.Topic, Key: encode(msg.Key), Value: encode(msg.Value), Timestamp: msg.Timestamp}
	for _, header := range msg.Headers {
		record.Headers = append(record.Headers, Header{Key: string(header.Key), Value: header.Value})
	}
	id, header := l.Submit(sender, record)
	// Clip, because messages may share their headers' array.
	msg.Headers = append(slices.Clip(msg.Headers), sarama.RecordHeader{Key: []byte(header.Key), Value: header.Value})
	return id
}

// Succeeded enters a tracked message's success, at its Partition and Offset.
func (l *Ledger) Succeeded(msg *sarama.ProducerMessage) {
	l.Resolve(l.idOf(msg), Result{Outcome: Written, Partition: msg.Partition, Offset: msg.Offset})
}

// Failed enters a tracked message's failure, as NotWritten or Unknown.
func (l *Ledger) Failed(msg *sarama.ProducerMessage, outcome Outcome) {
	l.Resolve(l.idOf(msg), Result{Outcome: outcome, Partition: msg.Partition})
}

func (l *Ledger) idOf(msg *sarama.ProducerMessage) ID {
	for _, header := range msg.Headers {
		if id := l.idIn(Header{Key: string(header.Key), Value: header.Value}); id != noID {
			return id
		}
	}
	return noID
}

func encode(encoder sarama.Encoder) []byte {
	if encoder == nil {
		return nil
	}
	encoded, err := encoder.Encode()
	if err != nil {
		return nil // the producer must fail this message, so its bytes do not matter
	}
	return encoded
}

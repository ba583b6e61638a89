// Command outbox relays the rows of an outbox to a topic, at least once and without gaps. It sends
// a whole page of rows at a time, and Gapless keeps any row from passing one that has failed.
//
//	mkdir outbox
//	printf 'order-7\ncreated' > outbox/0001.row
//	go run ./examples/outbox -brokers localhost:9092 -topic orders -dir outbox
//
// A directory stands in for the database's table. Each file *.row has a key on its first line and
// then the value, and the names give the order. Let a file appear whole, by renaming it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
)

const (
	pageRows = 200
	// pause follows a page that was empty or has failed.
	pause = 500 * time.Millisecond
)

func main() {
	brokers := flag.String("brokers", "", "the brokers' addresses, with commas between them")
	topic := flag.String("topic", "", "the topic to write to")
	dir := flag.String("dir", "", "the directory that holds the rows")
	if flag.Parse(); *brokers == "" || *topic == "" || *dir == "" {
		log.Fatal("outbox needs -brokers, -topic and -dir")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, strings.Split(*brokers, ","), sarama.NewConfig(), *topic, table(*dir))
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run relays pages until ctx ends, and finishes the one that is under way.
func run(ctx context.Context, brokers []string, conf *sarama.Config, topic string, outbox table) (err error) {
	conf.Producer.RequiredAcks = sarama.WaitForAll
	conf.Producer.Return.Successes = true
	pipe := saramapipe.Config{Enable: true, Ordering: saramapipe.Gapless, Logger: slog.Default()}
	producer, err := pipe.NewSyncProducer(brokers, conf)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, producer.Close()) }()

	for ctx.Err() == nil {
		more, err := relayPage(producer, topic, outbox)
		if err != nil {
			return err
		}
		if !more {
			select {
			case <-time.After(pause):
			case <-ctx.Done():
			}
		}
	}
	return nil
}

// relayPage sends the oldest rows, and reports whether the next page may follow at once.
func relayPage(producer sarama.SyncProducer, topic string, outbox table) (more bool, err error) {
	rows, err := outbox.oldest(pageRows)
	if err != nil || len(rows) == 0 {
		return false, err
	}
	msgs := make([]*sarama.ProducerMessage, len(rows))
	for i, row := range rows {
		msgs[i] = &sarama.ProducerMessage{
			Topic: topic, Key: sarama.ByteEncoder(row.key), Value: sarama.ByteEncoder(row.value),
			// A row comes again after a crash or an unknown outcome, and consumers know it by this.
			Headers: []sarama.RecordHeader{{Key: []byte("outbox-id"), Value: []byte(row.id)}},
		}
	}
	var failures sarama.ProducerErrors
	if err := producer.SendMessages(msgs); err != nil && !errors.As(err, &failures) {
		return false, err
	}
	failed := map[*sarama.ProducerMessage]error{}
	for _, failure := range failures {
		failed[failure.Msg] = failure.Err
	}
	var unfit error
	for i, row := range rows {
		switch result := failed[msgs[i]]; {
		case result == nil:
			if err := outbox.remove(row); err != nil {
				return false, err
			}
		case errors.As(result, new(*saramapipe.StoppedError)): // An earlier row is at fault.
		case isUnfit(result): // Leaving it out would be a gap, which is for a person to decide.
			unfit = errors.Join(unfit, fmt.Errorf("row %s cannot be written, so mend or delete it: %w", row.id, result))
		default:
			log.Printf("row %s will be sent again: %v", row.id, result)
		}
	}
	if len(failures) == 0 || unfit != nil {
		return unfit == nil, unfit
	}
	// The next page begins with each partition's failed row. Gapless is never handed to sarama's own producer, so the assertion holds.
	return false, producer.(saramapipe.Pipelined).Resume(context.Background(), topic, saramapipe.AllPartitions)
}

// isUnfit reports whether a row itself is at fault, so that no retry can help. One that is over
// Producer.MaxMessageBytes gets a ConfigurationError.
func isUnfit(err error) bool {
	return errors.As(err, new(sarama.ConfigurationError)) || errors.Is(err, sarama.ErrMessageSizeTooLarge) || errors.Is(err, sarama.ErrInvalidRecord)
}

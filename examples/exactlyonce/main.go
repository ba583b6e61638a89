// Command exactlyonce copies one topic to another in upper case. A read-committed consumer of
// the output sees each record once, whenever instances start, stop or are killed.
//
//	go run ./examples/exactlyonce -brokers localhost:9092 -in orders -out shouted -id copier-1
//
// Each instance needs an -id of its own, and is started again with the same one: that ends
// the transaction which it has left open. It exits on any error that does not call for an abort.
// A record that can never be written is tried for ever, where a real service would set it aside.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
)

// maxBatch is the most input records in a transaction.
const maxBatch = 500

func main() {
	var s service
	brokers := flag.String("brokers", "localhost:9092", "the seed brokers, with commas between them")
	flag.StringVar(&s.in, "in", "", "the topic to read")
	flag.StringVar(&s.out, "out", "", "the topic to write")
	flag.StringVar(&s.group, "group", "exactlyonce", "the consumer group")
	flag.StringVar(&s.id, "id", "", "this instance's transactional ID, and its name in the group")
	flag.Parse()
	if s.in == "" || s.out == "" || s.id == "" {
		log.Fatal("-in, -out and -id are required")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := s.run(ctx, strings.Split(*brokers, ","))
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// service is a sarama.ConsumerGroupHandler.
type service struct {
	in, out, group, id string

	client sarama.Client
	fail   context.CancelCauseFunc

	mu       sync.Mutex // one transaction at a time
	producer saramapipe.CallbackProducer
}

func (s *service) config() *sarama.Config {
	cfg := sarama.NewConfig()
	cfg.Version = sarama.V4_0_0_0 // which allows the quicker protocol of transactions
	cfg.Producer.Transaction.ID = s.id
	cfg.Producer.Idempotent, cfg.Producer.RequiredAcks, cfg.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	cfg.Consumer.IsolationLevel = sarama.ReadCommitted
	cfg.Consumer.Offsets.AutoCommit.Enable = false // Only transactions commit offsets.
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.Group.InstanceId = s.id // A restart then need not wait for the old session to expire.
	return cfg
}

func (s *service) run(interrupted context.Context, brokers []string) (err error) {
	// The producer comes first, since taking the ID settles a predecessor's offsets.
	producer, err := saramapipe.Config{}.NewProducerContext(interrupted, brokers, s.config())
	if err != nil {
		return err
	}
	s.producer = producer
	defer func() { err = errors.Join(err, producer.Shutdown(context.Background())) }()
	if s.client, err = sarama.NewClient(brokers, s.config()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.client.Close()) }()
	group, err := sarama.NewConsumerGroupFromClient(s.group, s.client)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, group.Close()) }()

	ctx, fail := context.WithCancelCause(interrupted)
	s.fail = fail
	for ctx.Err() == nil { // A session ends with each rebalance, and with each aborted transaction.
		if err := group.Consume(ctx, []string{s.in}, s); err != nil {
			fail(err)
		}
	}
	if interrupted.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// Setup waits for transactions that are still committing offsets of the session's partitions.
// Older versions of sarama, such as 1.50, would begin at the offsets before those.
func (s *service) Setup(session sarama.ConsumerGroupSession) error {
	for _, partition := range session.Claims()[s.in] {
		offset, err := s.stableOffset(partition)
		for errors.Is(err, sarama.ErrUnstableOffsetCommit) {
			select {
			case <-time.After(100 * time.Millisecond):
				offset, err = s.stableOffset(partition)
			case <-session.Context().Done():
				return nil // ConsumeClaim commits nothing in a session that has ended.
			}
		}
		if err != nil {
			return fmt.Errorf("fetch the offset of partition %d: %w", partition, err)
		}
		session.MarkOffset(s.in, partition, offset, "")
	}
	return nil
}

func (s *service) stableOffset(partition int32) (int64, error) {
	coordinator, err := s.client.Coordinator(s.group)
	if err != nil {
		return 0, err
	}
	request := &sarama.OffsetFetchRequest{Version: 7, ConsumerGroup: s.group, RequireStable: true}
	request.AddPartition(s.in, partition)
	response, err := coordinator.FetchOffset(request)
	if err != nil {
		return 0, err
	}
	switch block := response.GetBlock(s.in, partition); {
	case response.Err != sarama.ErrNoError:
		return 0, response.Err
	case block == nil:
		return 0, sarama.ErrIncompleteResponse
	case block.Err != sarama.ErrNoError:
		return 0, block.Err
	default:
		return block.Offset, nil
	}
}

func (*service) Cleanup(sarama.ConsumerGroupSession) error { return nil }

// ConsumeClaim returns after an abort, so that the next session reads those records again.
func (s *service) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	// With this, the group refuses the offsets once the partition has gone to another instance.
	member := sarama.NewConsumerGroupMetadataFromSession(session, s.group, &s.id)
	for first := range claim.Messages() {
		select {
		case <-session.Context().Done():
			return nil
		default:
		}
		batch := []*sarama.ConsumerMessage{first}
		for len(batch) < maxBatch && len(claim.Messages()) > 0 {
			batch = append(batch, <-claim.Messages())
		}
		if !s.transact(batch, member) {
			break
		}
	}
	return nil
}

// transact reports whether the batch is committed. A rebalance waits for it.
func (s *service) transact(batch []*sarama.ConsumerMessage, member *sarama.ConsumerGroupMetadata) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, last := context.Background(), batch[len(batch)-1]
	err := s.commit(ctx, batch, member)
	if err == nil {
		log.Printf("committed partition %d up to offset %d", last.Partition, last.Offset)
		return true
	}
	if s.producer.TxnStatus()&sarama.ProducerTxnFlagAbortableError != 0 {
		log.Printf("aborting: %v", err)
		err = s.producer.AbortTxn(ctx)
	}
	if err != nil {
		s.fail(err)
	}
	return false
}

func (s *service) commit(ctx context.Context, batch []*sarama.ConsumerMessage, member *sarama.ConsumerGroupMetadata) error {
	if err := s.producer.BeginTxn(ctx); err != nil {
		return err
	}
	for _, in := range batch {
		out := &sarama.ProducerMessage{Topic: s.out, Value: sarama.ByteEncoder(bytes.ToUpper(in.Value))}
		if in.Key != nil {
			out.Key = sarama.ByteEncoder(in.Key)
		}
		// There is no need to wait for a result: if a message fails, so does the commit.
		if err := s.producer.Produce(ctx, out, nil); err != nil {
			return err
		}
	}
	if err := s.producer.AddMessageToTxn(batch[len(batch)-1], member); err != nil {
		return err
	}
	return s.producer.CommitTxn(ctx)
}

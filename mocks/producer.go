package mocks

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
	saramamocks "github.com/IBM/sarama/mocks"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/producer/message"
	"github.com/saramapipe/saramapipe/internal/syncx"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// defaultPartitions is the number that sarama's mocks give a topic.
const defaultPartitions = 32

var (
	errUnexpected = errors.New("mocks: no expectation is left for this message")
	errAborted    = fmt.Errorf("%w: %w", saramapipe.ErrOutcomeUnknown, sarama.ErrShuttingDown)
)

var _ saramapipe.CallbackProducer = (*Producer)(nil)

// Producer is a mock of saramapipe.Producer. Each message takes the next
// expectation. A message without one fails the test, and so does an expectation
// that is left at Shutdown.
//
// As on the real one, interceptors, encoders and the partitioner run, and callbacks come
// one at a time on another goroutine: call Flush before you look at their effects.
type Producer struct {
	t    saramamocks.ErrorReporter
	conf *sarama.Config

	ending  syncx.CtxMutex // held through CommitTxn and AbortTxn
	sending sync.Mutex     // held through Produce, which gives up mu for the user's code

	mu           sync.Mutex // guards the fields below
	expectations []expectation
	topics       map[string]*mockTopic
	gapless      bool
	closed       bool
	aborted      bool // by a Shutdown that ran out of time
	holds        int
	results      []result // accepted, and their callbacks have not returned
	delivering   bool
	transactions
}

type mockTopic struct {
	partitions  int
	partitioner sarama.Partitioner
	nextOffsets map[int32]int64
	stops       stops
}

type result struct {
	msg       *sarama.ProducerMessage
	done      func(*sarama.ProducerMessage, error)
	err       error
	size      int
	delivered chan struct{}
}

// NewProducer returns a mock that reports to t, which may be a *testing.T. A nil
// conf means sarama.NewConfig().
func NewProducer(t saramamocks.ErrorReporter, conf *sarama.Config) *Producer {
	if conf == nil {
		conf = sarama.NewConfig()
	}
	if err := conf.Validate(); err != nil {
		t.Errorf("mocks: %v", err)
		conf = sarama.NewConfig()
	}
	copied := *conf // The user may go on to change it for another producer.
	p := &Producer{t: t, conf: &copied, ending: syncx.NewCtxMutex(), topics: map[string]*mockTopic{}}
	if conf.Producer.Transaction.ID != "" {
		p.transactions = transactions{state: txn.New(txn.Implicit), committed: map[groupPartition]int64{}}
	}
	return p
}

// SetPartitions sets the number of a topic's partitions. The default is 32.
func (p *Producer) SetPartitions(topic string, count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.topic(topic).partitions = count
}

func (p *Producer) topic(name string) *mockTopic {
	if p.topics[name] == nil {
		p.topics[name] = &mockTopic{defaultPartitions, p.conf.Producer.Partitioner(name), map[int32]int64{}, stops{}}
	}
	return p.topics[name]
}

// Hold keeps callbacks back until release is called, as if their messages were in flight.
func (p *Producer) Hold() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds++
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.holds--
		p.startDelivery()
	})
}

// Produce hands the message to the next expectation. It never waits.
func (p *Producer) Produce(ctx context.Context, msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case msg == nil:
		return sarama.ConfigurationError("mocks: the message must not be nil")
	case ctx.Err() != nil:
		p.stop(msg, saramapipe.AllPartitions, ctx.Err())
		return ctx.Err()
	case p.closed:
		return sarama.ErrShuttingDown
	case p.IsTransactional() && !p.state.IsOpen():
		p.state.MessageRefused()
		return sarama.ErrTransactionNotReady
	case len(p.expectations) > 0 && p.expectations[0].refusal != nil:
		refusal := p.takeExpectation().refusal
		p.stop(msg, saramapipe.AllPartitions, refusal)
		return refusal
	}
	var size int
	var unsendable error
	p.unlocked(func() {
		for _, interceptor := range p.conf.Producer.Interceptors {
			interceptor.OnSend(msg)
		}
		size, unsendable = p.encode(msg)
	})
	err := p.decide(msg, unsendable)
	if errors.Is(err, errUnexpected) {
		p.t.Errorf("%v, for topic %s", err, msg.Topic)
		return err
	}
	p.results = append(p.results, result{msg, done, err, size, make(chan struct{})})
	p.startDelivery()
	return nil
}

// TryProduce is Produce without a context.
func (p *Producer) TryProduce(msg *sarama.ProducerMessage, done func(*sarama.ProducerMessage, error)) error {
	return p.Produce(context.Background(), msg, done)
}

// unlocked runs the user's code, which may ask for Stats or TxnStatus.
func (p *Producer) unlocked(f func()) {
	p.mu.Unlock()
	defer p.mu.Lock()
	f()
}

func (p *Producer) takeExpectation() expectation {
	if len(p.expectations) == 0 {
		return expectation{result: errUnexpected}
	}
	e := p.expectations[0]
	p.expectations = p.expectations[1:]
	return e
}

// encode returns a message's size, and why the real producer could not send it.
func (p *Producer) encode(msg *sarama.ProducerMessage) (size int, err error) {
	record := message.Record{Message: message.Message{Source: msg}}
	if err = message.Measure(&record); err == nil {
		err = message.CheckSize(record.Size, p.conf)
	}
	if err == nil {
		err = message.Encode(&record, 0)
	}
	return record.Size, err
}

func (p *Producer) decide(msg *sarama.ProducerMessage, unsendable error) error {
	topic := p.topic(msg.Topic)
	partition, err := topic.choose(msg)
	if err != nil {
		p.t.Errorf("mocks: partitioning a message for topic %s failed: %v", msg.Topic, err)
		p.takeExpectation()
		p.stop(msg, saramapipe.AllPartitions, err)
		return err
	}
	if msg.Partition = partition; topic.stops.of(partition) != nil {
		return topic.stops.of(partition)
	}
	e := p.takeExpectation()
	if e.result == nil && unsendable != nil {
		p.t.Errorf("mocks: a message for topic %s was to succeed, but cannot be sent: %v", msg.Topic, unsendable)
		e.result = unsendable
	}
	p.stop(msg, partition, e.result)
	for _, check := range e.checks {
		if p.unlocked(func() { err = check(msg) }); err != nil {
			p.t.Errorf("mocks: a message for topic %s failed its check: %v", msg.Topic, err)
			return err
		}
	}
	return e.result
}

func (t *mockTopic) choose(msg *sarama.ProducerMessage) (int32, error) {
	if t.partitions <= 0 {
		return 0, sarama.ErrLeaderNotAvailable
	}
	partition, err := t.partitioner.Partition(msg, int32(t.partitions))
	if err == nil && (partition < 0 || int(partition) >= t.partitions) {
		err = sarama.ErrInvalidPartition
	}
	return partition, err
}

func (p *Producer) startDelivery() {
	if !p.delivering {
		p.delivering = true
		go p.deliver()
	}
}

func (p *Producer) deliver() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.results) > 0 && (p.holds == 0 || p.aborted) {
		r := p.results[0]
		switch {
		case r.err != nil && p.IsTransactional():
			p.state.MessageFailed(r.err)
		case r.err == nil && p.conf.Producer.RequiredAcks != sarama.NoResponse:
			next := p.topic(r.msg.Topic).nextOffsets
			r.msg.Offset = next[r.msg.Partition]
			next[r.msg.Partition]++
		}
		p.runCallback(r)
	}
	p.delivering = false
}

// runCallback gives up the lock meanwhile. A callback may leave by t.FailNow.
func (p *Producer) runCallback(r result) {
	p.mu.Unlock()
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		if r.done != nil {
			r.done(r.msg, r.err)
		}
	}()
	<-returned
	p.mu.Lock()
	p.results = p.results[1:]
	close(r.delivered)
}

// Flush waits for the callbacks of the messages accepted before it.
func (p *Producer) Flush(ctx context.Context) error {
	p.sending.Lock() // A message that has been let in may not be among the results yet.
	p.mu.Lock()
	p.sending.Unlock()
	if len(p.results) == 0 {
		p.mu.Unlock()
		return nil
	}
	last := p.results[len(p.results)-1]
	p.mu.Unlock()
	select {
	case <-last.delivered:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Shutdown refuses new messages, flushes, lets a commit that is under way finish, and
// reports the expectations that are left.
//
// If ctx ends first, the messages that [Producer.Hold] keeps back fail with an error that
// matches sarama.ErrShuttingDown and saramapipe.ErrOutcomeUnknown.
func (p *Producer) Shutdown(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	err := p.Flush(ctx)
	if err != nil {
		p.abort()
	} else {
		_ = p.ending.Lock(context.Background()) // A commit has nothing left to wait for.
		defer p.ending.Unlock()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if left := len(p.expectations) + len(p.commitFailures); left > 0 {
		p.t.Errorf("mocks: %d expectations were left at Shutdown", left)
	}
	p.expectations, p.commitFailures = nil, nil
	return err
}

// abort gives up the messages that are held.
func (p *Producer) abort() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.holds > 0 {
		for i := range p.results {
			p.results[i].err = errAborted
		}
	}
	p.aborted = true
	p.startDelivery()
}

// Stats counts the messages whose callbacks have not returned, and their ByteSize.
func (p *Producer) Stats() saramapipe.Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := saramapipe.Stats{BufferedMessages: len(p.results)}
	for _, r := range p.results {
		stats.BufferedBytes += r.size
	}
	return stats
}

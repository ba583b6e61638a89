package experiment

import (
	"errors"
	"sync"

	"github.com/IBM/sarama"
)

// Callers sends through a sarama.SyncProducer as a service does: each of some goroutines
// takes what is waiting, and is busy until that has a result. A record that finds
// none of them free waits, and its latency counts that.
type Callers struct {
	producer         sarama.SyncProducer
	batch            int
	input, successes chan *sarama.ProducerMessage
	errors           chan *sarama.ProducerError
}

// NewCallers starts count goroutines. With a batch of 0 they call SendMessage, and otherwise
// SendMessages with up to that many records. If the producer is transactional, each call is a
// transaction, whose records succeed when it has committed; count must then be 1.
func NewCallers(producer sarama.SyncProducer, count, batch int) *Callers {
	c := &Callers{
		producer: producer, batch: batch,
		input:     make(chan *sarama.ProducerMessage, batch),
		successes: make(chan *sarama.ProducerMessage, batch),
		errors:    make(chan *sarama.ProducerError),
	}
	var callers sync.WaitGroup
	for range count {
		callers.Go(c.call)
	}
	go func() {
		callers.Wait()
		_ = producer.Close() // Every record has its result.
		close(c.successes)
		close(c.errors)
	}()
	return c
}

// Input implements [Producer].
func (c *Callers) Input() chan<- *sarama.ProducerMessage { return c.input }

// Successes implements [Producer].
func (c *Callers) Successes() <-chan *sarama.ProducerMessage { return c.successes }

// Errors implements [Producer].
func (c *Callers) Errors() <-chan *sarama.ProducerError { return c.errors }

// AsyncClose closes the producer once the records that were taken have their results.
func (c *Callers) AsyncClose() { close(c.input) }

// Unwrap returns the producer that is called.
func (c *Callers) Unwrap() sarama.SyncProducer { return c.producer }

func (c *Callers) call() {
	for first := range c.input {
		messages := c.withWaiting(first)
		err := c.send(messages)
		// Only SendMessages by itself can fail in part.
		var listed sarama.ProducerErrors
		inPart := errors.As(err, &listed)
		failed := make(map[*sarama.ProducerMessage]error, len(listed))
		for _, failure := range listed {
			failed[failure.Msg] = failure.Err
		}
		for _, msg := range messages {
			switch cause, named := failed[msg]; {
			case named:
				c.errors <- &sarama.ProducerError{Msg: msg, Err: cause}
			case err != nil && (!inPart || c.producer.IsTransactional()):
				c.errors <- &sarama.ProducerError{Msg: msg, Err: err}
			default:
				c.successes <- msg
			}
		}
	}
}

func (c *Callers) withWaiting(first *sarama.ProducerMessage) []*sarama.ProducerMessage {
	messages := []*sarama.ProducerMessage{first}
	for len(messages) < c.batch {
		select {
		case msg, open := <-c.input:
			if !open {
				return messages
			}
			messages = append(messages, msg)
		default:
			return messages
		}
	}
	return messages
}

func (c *Callers) send(messages []*sarama.ProducerMessage) error {
	switch {
	case c.producer.IsTransactional():
		return c.transact(messages)
	case c.batch > 0:
		return c.producer.SendMessages(messages)
	}
	_, _, err := c.producer.SendMessage(messages[0])
	return err
}

func (c *Callers) transact(messages []*sarama.ProducerMessage) error {
	if err := c.producer.BeginTxn(); err != nil {
		return err
	}
	err := c.producer.SendMessages(messages)
	if err == nil {
		err = c.producer.CommitTxn()
	}
	if err != nil { // An open transaction would hold up the topic's readers.
		return errors.Join(err, c.producer.AbortTxn())
	}
	return nil
}

package mocks

import (
	"fmt"

	"github.com/IBM/sarama"
	saramamocks "github.com/IBM/sarama/mocks"
)

// expectation decides on one message.
type expectation struct {
	check   saramamocks.MessageChecker
	result  error // for the callback
	refusal error // for the caller, in place of a callback
}

func (p *Producer) expect(e expectation) *Producer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expectations = append(p.expectations, e)
	return p
}

// ExpectProduceAndSucceed expects a message, and gives it its partition's next offset.
func (p *Producer) ExpectProduceAndSucceed() *Producer { return p.expect(expectation{}) }

// ExpectProduceAndFail expects a message, and gives err to its callback.
func (p *Producer) ExpectProduceAndFail(err error) *Producer {
	return p.expect(expectation{result: err})
}

// ExpectProduceAndRefuse expects a message, and has Produce or TryProduce return
// err, such as saramapipe.ErrBufferFull. No callback follows.
func (p *Producer) ExpectProduceAndRefuse(err error) *Producer {
	return p.expect(expectation{refusal: err})
}

// ExpectProduceWithMessageCheckerFunctionAndSucceed is ExpectProduceAndSucceed
// for a message that passes check. An error from check fails the test and the message.
func (p *Producer) ExpectProduceWithMessageCheckerFunctionAndSucceed(check saramamocks.MessageChecker) *Producer {
	return p.expect(expectation{check: check})
}

// ExpectProduceWithMessageCheckerFunctionAndFail is ExpectProduceAndFail for a
// message that passes check.
func (p *Producer) ExpectProduceWithMessageCheckerFunctionAndFail(check saramamocks.MessageChecker, err error) *Producer {
	return p.expect(expectation{check: check, result: err})
}

// ExpectProduceWithCheckerFunctionAndSucceed is ExpectProduceAndSucceed for a
// message whose encoded value passes check. A tombstone's value is nil.
func (p *Producer) ExpectProduceWithCheckerFunctionAndSucceed(check saramamocks.ValueChecker) *Producer {
	return p.expect(expectation{check: checkingValue(check)})
}

// ExpectProduceWithCheckerFunctionAndFail is ExpectProduceAndFail for a message
// whose encoded value passes check.
func (p *Producer) ExpectProduceWithCheckerFunctionAndFail(check saramamocks.ValueChecker, err error) *Producer {
	return p.expect(expectation{check: checkingValue(check), result: err})
}

func checkingValue(check saramamocks.ValueChecker) saramamocks.MessageChecker {
	if check == nil {
		return nil
	}
	return func(msg *sarama.ProducerMessage) error {
		if msg.Value == nil {
			return check(nil)
		}
		value, err := msg.Value.Encode()
		if err != nil {
			return fmt.Errorf("encoding the value: %w", err)
		}
		return check(value)
	}
}

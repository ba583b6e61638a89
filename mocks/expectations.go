package mocks

import saramamocks "github.com/IBM/sarama/mocks"

// expectation decides on one message.
type expectation struct {
	checks  []saramamocks.MessageChecker
	result  error // for the callback
	refusal error // for the caller, in place of a callback
}

func (p *Producer) expect(e expectation) *Producer {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expectations = append(p.expectations, e)
	return p
}

// ExpectProduceAndSucceed expects a message, and gives it its partition's next offset
// just before the callback, unless RequiredAcks is NoResponse.
// An error from one of the checks fails the test and the message. So does an Encoder
// that fails, or a size above Producer.MaxMessageBytes.
func (p *Producer) ExpectProduceAndSucceed(checks ...saramamocks.MessageChecker) *Producer {
	return p.expect(expectation{checks: checks})
}

// ExpectProduceAndFail expects a message that passes the checks, and gives err to its callback.
// From then on a transaction refuses messages, so send those that are to get in before
// that under [Producer.Hold], or in the same ProduceSync.
func (p *Producer) ExpectProduceAndFail(err error, checks ...saramamocks.MessageChecker) *Producer {
	return p.expect(expectation{checks: checks, result: err})
}

// ExpectProduceAndRefuse expects a message, and has Produce or TryProduce return
// err, such as saramapipe.ErrBufferFull. No callback follows.
func (p *Producer) ExpectProduceAndRefuse(err error) *Producer {
	return p.expect(expectation{refusal: err})
}

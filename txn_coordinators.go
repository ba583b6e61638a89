package saramapipe

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/txn"
)

// markerPause is how soon to ask again while the previous transaction's markers
// are being written, which is routine at the start of the next.
const markerPause = 20 * time.Millisecond

// coordinators talks to the transaction coordinator and to group coordinators.
type coordinators struct {
	// turn guards the fields below, and keeps to one request at a time, since
	// coordinators rely on their order.
	turn     turn
	finder   control
	conns    [2]coordinatorConn // by sarama.CoordinatorType; the latest of each
	identity engine.ProducerID
}

type coordinatorConn struct {
	key string
	*controlConn
}

// errand is one request to a coordinator, with all of its attempts.
type errand struct {
	kind sarama.CoordinatorType
	key  string
	// request is called before each attempt. An error ends the errand.
	request func() (kmsg.Request, error)
	// code reads the answer.
	code func(kmsg.Response) sarama.KError
	// exhausted, if set, is wrapped around the last code when retries run out.
	exhausted error
	// unanswered, if set, is told of each attempt that may still arrive.
	unanswered func()
}

// refusal is a coordinator's final no.
type refusal struct{ code sarama.KError }

func (r refusal) Error() string { return r.code.Error() }
func (r refusal) Unwrap() error { return r.code }

// run repeats an errand within Producer.Transaction.Retry until it succeeds or
// meets a [refusal].
func (c *coordinators) run(ctx context.Context, e errand) (kmsg.Response, error) {
	retry := c.finder.settings.sarama.Producer.Transaction.Retry
	backoff := userBackoff(retry.BackoffFunc, retry.Backoff, retry.Max)
	for attempt := 0; ; attempt++ {
		request, err := e.request()
		if err != nil {
			return nil, err
		}
		response, code, err := c.attempt(ctx, e, request)
		switch {
		case err == nil && code == sarama.ErrNoError:
			return response, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, sarama.ErrUnsupportedVersion):
			return nil, refusal{sarama.ErrUnsupportedVersion}
		case err == nil && !txn.Passes(code):
			return nil, refusal{code}
		case err == nil && e.exhausted != nil:
			err = sarama.Wrap(e.exhausted, code)
		case err == nil:
			err = code
		}
		if attempt >= retry.Max {
			return nil, err
		}

		debugf("%s is to be retried: %v", kmsg.NameForKey(request.Key()), err)
		pause := backoff(attempt)
		// Early attempts come sooner; the later ones keep the length of the budget.
		if code == sarama.ErrConcurrentTransactions && retry.BackoffFunc == nil && attempt < retry.Max/10 {
			pause = min(pause, markerPause)
		}
		if !sleep(ctx, pause) {
			return nil, context.Cause(ctx)
		}
	}
}

// attempt returns a broker's code, or else why there is none.
func (c *coordinators) attempt(ctx context.Context, e errand, request kmsg.Request) (kmsg.Response, sarama.KError, error) {
	conn := &c.conns[e.kind]
	if conn.controlConn == nil || conn.key != e.key {
		conn.drop()
		address, code, err := c.find(ctx, e.kind, e.key)
		if err != nil || code != sarama.ErrNoError {
			return nil, code, err
		}
		*conn = coordinatorConn{e.key, c.finder.connect(address)}
	}

	answers := make(chan controlAnswer, 1)
	conn.put(ctx, request, answers)
	var answer controlAnswer
	select {
	case answer = <-answers:
	case <-ctx.Done():
		answer.err = context.Cause(ctx)
	}
	if answer.err != nil {
		conn.drop()
		if e.unanswered != nil {
			e.unanswered()
		}
		return nil, sarama.ErrNoError, answer.err
	}
	code := e.code(answer.response)
	if txn.Moved(code) {
		conn.drop()
	}
	return answer.response, code, nil
}

func (c *coordinators) find(ctx context.Context, kind sarama.CoordinatorType, key string) (address string, code sarama.KError, err error) {
	response, err := c.finder.ask(ctx, func() kmsg.Request {
		return &kmsg.FindCoordinatorRequest{
			Version: findCoordinatorCeilings.at(c.finder.settings.sarama.Version), CoordinatorKey: key, CoordinatorType: int8(kind),
		}
	}, nil)
	if err != nil {
		return "", sarama.ErrNoError, err
	}
	found := response.(*kmsg.FindCoordinatorResponse)
	return joinAddress(found.Host, found.Port), sarama.KError(found.ErrorCode), nil
}

// close waits for the errand under way, whose context must have ended.
func (c *coordinators) close() {
	_ = c.turn.during(context.Background(), func() error {
		c.finder.close()
		for i := range c.conns {
			c.conns[i].drop()
		}
		return nil
	})
}

func (conn *coordinatorConn) drop() {
	if conn.controlConn != nil {
		conn.stop()
	}
	*conn = coordinatorConn{}
}

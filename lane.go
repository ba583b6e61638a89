package saramapipe

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// lane joins one of the engine's lanes to an AsyncBroker, as its request source.
type lane struct {
	producer *Producer
	state    *engine.Conn[message]
	broker   *AsyncBroker

	encoder    produceEncoder // used by the writer
	redialling bool           // likewise
	decoder    produceDecoder // used by the reader
}

func newLane(p *Producer, state *engine.Conn[message]) *lane {
	l := &lane{
		producer: p,
		state:    state,
		encoder:  newProduceEncoder(p.settings, p.transactor),
		decoder:  newProduceDecoder(p.cluster),
	}
	target := endpoint{id: state.Broker, address: p.cluster.addressOf(state.Broker), verify: l.verify}
	l.broker = newSourcedBroker(p.settings, target, l)
	return l
}

// verify guards against a broker's address passing to another cluster. That
// takes a round trip, which the first records are spared. On a further
// connection it also shows that the broker has room for one.
func (l *lane) verify(pipe *pipeline) error {
	if !l.redialling && l.state.Index == 0 {
		return nil
	}
	return l.producer.cluster.verifyMember(pipe)
}

func (l *lane) wanted() (wanted bool) {
	l.producer.update(func(time.Time) { wanted = l.state.Wanted() })
	return wanted
}

// next serialises a flight outside the producer's lock.
func (l *lane) next() (*call, time.Time) {
	p := l.producer
	var flight *engine.Request[message]
	var askAgain time.Time
	p.update(func(now time.Time) { flight, askAgain = p.engine.Next(l.state, now) })
	if flight == nil {
		return nil, askAgain
	}

	c := &call{scratch: borrowBuffer(), transient: true}
	c.request = l.encoder.encode(flight.Batches, c.scratch)
	c.done = func(response kmsg.Response, err error) { l.land(flight, response, err, c.maybeWritten) }
	p.update(func(now time.Time) { p.engine.OnEncoded(flight, now) })
	return c, time.Time{}
}

func (l *lane) land(flight *engine.Request[message], response kmsg.Response, err error, maybeWritten bool) {
	p := l.producer
	switch {
	case err != nil:
		p.update(func(now time.Time) { p.engine.OnLost(flight, err, maybeWritten, now) })
	case response == nil:
		p.update(func(now time.Time) { p.engine.OnWritten(flight, now) })
	default:
		answers := l.decoder.decode(flight.Batches, response.(*kmsg.ProduceResponse))
		p.update(func(now time.Time) { p.engine.OnResponse(flight, answers, throttleOf(response), now) })
	}
}

func (l *lane) unreachable(cause error) {
	l.redialling = true
	l.producer.update(func(now time.Time) { l.producer.engine.OnUnreachable(l.state, cause, now) })
}

func (l *lane) disconnected(planned bool) {
	l.redialling = true
	l.producer.update(func(now time.Time) { l.producer.engine.OnDisconnected(l.state, planned, now) })
}

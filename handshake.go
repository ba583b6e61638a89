package saramapipe

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// leastRenewalGap is how often a broker lets a connection authenticate again.
const leastRenewalGap = time.Second

// errSessionOver ends a connection whose session is too short to be renewed in place.
var errSessionOver = errors.New("saramapipe: the session has run out")

// session is what the handshakes have established. Only the writer uses it.
type session struct {
	versions apiVersions
	// versionAnswers are the broker's ApiVersions frames by request version.
	// Sarama asks in each handshake, but on an expired session that would close
	// the connection, so later ones are answered from here.
	versionAnswers map[int16][]byte
	renewAt        time.Time // zero if the session does not expire
	renewed        time.Time
	// used says that a request has been written since the last handshake. Until
	// then no renewal is due, so even the shortest session makes progress.
	used bool
}

func (s *session) isDue(now time.Time) bool {
	return s.used && !s.renewAt.IsZero() && !now.Before(s.renewAt)
}

// handshake lends the connection to sarama, which opens it as it would one of
// its own, with ApiVersions and SASL. Nothing may be in flight.
func (p *pipeline) handshake() error {
	conf := p.settings.sarama
	if !conf.ApiVersionsRequest && !conf.Net.SASL.Enable {
		return nil
	}
	// Not p.ctx: a broker that refuses a login hangs up right behind its answer,
	// and that answer is the better error.
	ctx, cancel := context.WithCancelCause(p.outer)
	defer cancel(nil)
	lent := newLoan(ctx, p, func() { cancel(p.expired("read")) })
	p.loan.Store(lent)
	defer p.loan.Store(nil)
	defer lent.patience.Stop()

	answers, err := interruptible(ctx, "the handshake", lent.open, nil)
	if err != nil {
		return err
	}
	return p.session.adopt(answers)
}

// renewSession authenticates again on the same connection.
func (p *pipeline) renewSession() error {
	if time.Since(p.session.renewed) < leastRenewalGap {
		return errSessionOver
	}
	err := p.handshake()
	p.session.renewed = time.Now()
	if err != nil && p.outer.Err() == nil {
		// The connection may be reported lost for the hang-up that followed.
		logf("authenticating again with %s failed: %v", p.socket.address, err)
	}
	return err
}

func (s *session) adopt(answers handshakeAnswers) error {
	s.versionAnswers, s.renewAt, s.used = answers.versionFrames, time.Time{}, false
	for _, last := range answers.last {
		response, err := decodeResponse(last.request, last.body)
		if err != nil {
			return err
		}
		switch response := response.(type) {
		case *kmsg.ApiVersionsResponse:
			s.versions = versionsIn(response)
		case *kmsg.SASLAuthenticateResponse:
			// The session began no sooner than the last request, however long the
			// credentials took before. The margin covers the requests that the broker
			// has yet to read. It varies so that connections do not all pause together.
			if millis := response.SessionLifetimeMillis; millis > 0 && millis < 1<<40 {
				share := 0.85 + 0.1*rand.Float64()
				s.renewAt = last.askedAt.Add(time.Duration(share * float64(millis) * float64(time.Millisecond)))
			}
		}
	}
	return nil
}

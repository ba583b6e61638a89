package interop_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// leastEnforced lets a busy machine get a request through even the shortest session.
const leastEnforced = time.Second

// sessionGuard holds a link's connections to Kafka's rules for sessions, which
// kfake announces but does not enforce.
type sessionGuard struct {
	t *testing.T
	// rewrite, if set before the first dial, may change a response. A refusal ends its connection.
	rewrite func(conn int, s *connSession, response *kmsg.SASLAuthenticateResponse)

	mu           sync.Mutex
	conns        map[int]*connSession
	total        sessionCounts
	lastProducer int // the connection of the latest Produce
}

// sessionCounts covers only the sessions that carried records.
type sessionCounts struct {
	produces int
	sessions int
	renewals int // sessions that followed another on their connection
}

type connSession struct {
	produces  int // on the connection
	fresh     bool
	expires   time.Time // zero during an exchange
	exchanges int
	renewed   time.Time // when the latest exchange but the first began
}

func guardSessions(t *testing.T, link *faultnet.Link) *sessionGuard {
	t.Helper()
	g := &sessionGuard{t: t, conns: map[int]*connSession{}}
	link.OnRequest(g.onRequest)
	link.OnAnswer(g.onResponse)
	return g
}

func (g *sessionGuard) locked(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *sessionGuard) counts() (counts sessionCounts) {
	g.locked(func() { counts = g.total })
	return counts
}

func (g *sessionGuard) onRequest(request *faultnet.Request) faultnet.Verdict {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.conns[request.Conn]
	if s == nil {
		s = new(connSession)
		g.conns[request.Conn] = s
	}

	switch request.Key {
	case kmsg.SASLHandshake:
		if s.exchanges++; s.exchanges > 1 && s.produces > 0 {
			assert.Greater(g.t, time.Since(s.renewed), time.Second, "Kafka takes one renewal a second")
			s.renewed = time.Now()
		}
		s.expires = time.Time{}
	case kmsg.ApiVersions:
		assert.Zero(g.t, s.exchanges, "ApiVersions after a login would end an expired session")
	case kmsg.Produce:
		if !assert.False(g.t, s.expires.IsZero(), "a Produce inside a SASL exchange") || time.Now().After(s.expires) {
			return faultnet.Cut()
		}
		if s.fresh {
			g.total.sessions++
			g.total.renewals += min(s.produces, 1)
		}
		s.produces, s.fresh = s.produces+1, false
		g.total.produces++
		g.lastProducer = request.Conn
	default:
	}
	return faultnet.Pass()
}

func (g *sessionGuard) onResponse(answer *faultnet.Answer) faultnet.Verdict {
	if answer.Request.Key != kmsg.SASLAuthenticate {
		return faultnet.Pass()
	}
	body, err := answer.Decode()
	if !assert.NoError(g.t, err) {
		return faultnet.Cut()
	}
	response := body.(*kmsg.SASLAuthenticateResponse)

	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.conns[answer.Request.Conn]
	if g.rewrite != nil {
		g.rewrite(answer.Request.Conn, s, response)
	}
	verdict := faultnet.Replace(answer.Encode(response))
	if response.ErrorCode != 0 {
		return verdict.ThenCut()
	}
	if millis := response.SessionLifetimeMillis; millis > 0 {
		s.expires, s.fresh = time.Now().Add(max(time.Duration(millis)*time.Millisecond, leastEnforced)), true
	}
	return verdict
}

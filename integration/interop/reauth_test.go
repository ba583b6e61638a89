package interop_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// newSessionFixture outlasts the cuts that a busy machine causes, by holding a
// request up until its session is over.
func newSessionFixture(t *testing.T, with login) (*fixture, *sessionGuard, *vault) {
	t.Helper()
	f := newFixture(t, saslBrief)
	v := f.logIn(with)
	f.useLink()
	f.oneRecordPerRequest()
	f.BeIdempotent()
	f.Conf.Producer.Retry.Max = 1000
	return f, guardSessions(t, f.link), v
}

func TestReauthenticationUnderAFullPipeline(t *testing.T) {
	t.Parallel()
	for name, with := range loginsNamed("PLAIN", "SCRAM-SHA-256", "OAUTHBEARER", "GSSAPI keytab") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, guard, _ := newSessionFixture(t, with)
			f.start()
			f.streamUntil("five renewals", func() bool { return guard.counts().renewals >= 5 })
			assert.Equal(t, window, f.link.Stats().DeepestPipeline)
		})
	}
}

// The link cannot see through TLS, but a login without a new connection is a renewal.
func TestReauthenticationOverTLS(t *testing.T) {
	t.Parallel()
	f := newFixture(t, saslBriefTLS)
	v := f.logIn(withSCRAM512)
	f.useLink()
	f.oneRecordPerRequest()
	f.Conf.Producer.Retry.Max = 1000
	f.works()
	f.streamUntil("three renewals", func() bool { return int(v.fetches.Load())-f.link.Stats().Accepted > 3 })
}

// sarama raises this combination to version 1 as it connects, so the session has a lifetime.
func TestReauthenticationWithOAuthAtVersion0(t *testing.T) {
	t.Parallel()
	f, guard, _ := newSessionFixture(t, withOAuth)
	f.Conf.Net.SASL.Version, f.Conf.ApiVersionsRequest, f.Conf.Metadata.Full = sarama.SASLHandshakeV0, false, false
	f.start()
	f.streamUntil("a renewal", func() bool { return guard.counts().renewals >= 1 })
}

func TestSessionThatExpiredWhileIdleCostsNoRetry(t *testing.T) {
	t.Parallel()
	f, guard, _ := newSessionFixture(t, withPlain)
	f.start()
	require.NoError(t, f.send(1))
	<-time.After(briefSession) // Nothing announces the end of a session.
	require.NoError(t, f.send(1))
	assert.Equal(t, sessionCounts{produces: 2, sessions: 2, renewals: 1}, guard.counts())
	assert.Zero(t, f.Producer.Stats().Retries)
}

func TestRefusedReauthenticationIsRetriedOnANewConnection(t *testing.T) {
	t.Parallel()
	for name, with := range loginsNamed("PLAIN", "SCRAM-SHA-256") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, guard, v := newSessionFixture(t, with)
			reason := "refused for " + f.Topic
			var refused sync.Once
			var refusedConn, fetchesThen int
			guard.rewrite = func(conn int, s *connSession, response *kmsg.SASLAuthenticateResponse) {
				if s.produces > 0 {
					refused.Do(func() {
						refusedConn, fetchesThen = conn, int(v.fetches.Load())
						response.ErrorCode, response.ErrorMessage = int16(sarama.ErrSASLAuthenticationFailed), &reason
					})
				}
			}
			f.start()
			f.streamUntil("a renewal after the refusal", func() bool { return guard.counts().renewals >= 1 })

			guard.locked(func() {
				assert.Greater(t, guard.lastProducer, refusedConn)
				if f.Conf.Net.SASL.SCRAMClientGeneratorFunc != nil {
					assert.Greater(t, int(v.fetches.Load()), fetchesThen)
				}
			})
			assert.NotEmpty(t, logs.matching(func(line string) bool {
				return strings.HasPrefix(line, "saramapipe:") && strings.Contains(line, reason)
			}), "the log must give the broker's reason")
		})
	}
}

// Kafka takes one renewal a second, so these sessions end with their connections.
func TestVeryShortSessionsMakeProgress(t *testing.T) {
	t.Parallel()
	const lifetime = 100 * time.Millisecond
	for name, with := range loginsNamed("PLAIN", "SCRAM-SHA-256") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, guard, _ := newSessionFixture(t, with)
			guard.rewrite = func(_ int, _ *connSession, response *kmsg.SASLAuthenticateResponse) {
				response.SessionLifetimeMillis = min(response.SessionLifetimeMillis, lifetime.Milliseconds())
			}
			began := time.Now()
			f.start()
			f.streamUntil("ten sessions", func() bool { return guard.counts().sessions >= 10 })
			// Half, because a session may be given up early.
			assert.LessOrEqual(t, guard.counts().sessions, 1+int(time.Since(began)/(lifetime/2)))
		})
	}
}

// A token service or a KDC can take longer than the session that it leads to.
func TestSlowLoginDoesNotShortenTheSession(t *testing.T) {
	t.Parallel()
	f, guard, _ := newSessionFixture(t, withSCRAM256)
	generate := f.Conf.Net.SASL.SCRAMClientGeneratorFunc
	f.Conf.Net.SASL.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient {
		time.Sleep(briefSession)
		return generate()
	}
	f.Conf.Metadata.Full = false
	f.start()
	f.streamUntil("a session with several requests", func() bool {
		counts := guard.counts()
		require.Less(t, counts.sessions, 5, "for %d requests", counts.produces)
		return counts.produces > 2*window
	})
}

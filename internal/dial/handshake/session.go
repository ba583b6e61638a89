package handshake

import (
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// maxLifetimeMillis is about 35 years. A longer session is taken to have no end,
// and would overflow a time.Duration.
const maxLifetimeMillis = 1 << 40

// Session is what a handshake has established. The zero value is that of a
// connection without one.
type Session struct {
	// Versions is what the broker supports.
	Versions protocol.Versions
	// ImplicitTxn is [protocol.OffersImplicitTxn].
	ImplicitTxn bool
	// RenewAt is when to authenticate again, or zero if the session does not expire.
	RenewAt time.Time
	// Early is the response to [Params.Early], or nil.
	Early kmsg.Response

	// apiVersionsFrames are the broker's ApiVersions responses by request version.
	// Sarama asks before each login, and is answered from here: that saves a round
	// trip, and on an expired session the broker would close the connection.
	apiVersionsFrames map[int16][]byte
}

// update takes in the response of one exchange.
func (s *Session) update(e exchange) error {
	response, err := protocol.DecodeResponse(e.request, e.body)
	switch response := response.(type) {
	case *kmsg.ApiVersionsResponse:
		s.Versions, s.ImplicitTxn = protocol.VersionsIn(response), protocol.OffersImplicitTxn(response)
	case *kmsg.SASLAuthenticateResponse:
		// RenewAt = sentAt + lifetime * random(0.85, 0.95). The session began no sooner
		// than the last request, however long the credentials took before it. The
		// margin covers the requests that the broker has yet to read, and varies so
		// that connections do not all pause together.
		if millis := response.SessionLifetimeMillis; millis > 0 && millis < maxLifetimeMillis {
			share := 0.85 + 0.1*rand.Float64()
			s.RenewAt = e.sentAt.Add(time.Duration(share * float64(millis) * float64(time.Millisecond)))
		}
	}
	return err
}

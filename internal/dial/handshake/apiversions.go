package handshake

import (
	"math"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// earlyID is the correlation ID of [Params.Early], which sarama's never reach.
const earlyID = math.MaxInt32

// askVersions sends ApiVersions under our own name. It uses the request versions that sarama
// would, so that sarama's requests before a login can be answered from these responses.
func (c *conn) askVersions() error {
	version := int16(3)
	if c.params.Config.Version.IsAtLeast(sarama.V3_9_0_0) {
		version = 4
	}
	body, err := c.exchangeVersions(version, 0, c.params.Early)
	if err != nil {
		return err
	}
	// A broker that refuses the version lists the ones that it knows.
	decoded, err := protocol.DecodeResponse(protocol.APIVersionsRequest(version), body)
	version = 0
	if response, ok := decoded.(*kmsg.ApiVersionsResponse); ok && err == nil {
		if response.ErrorCode == 0 {
			return nil
		}
		for _, api := range response.ApiKeys {
			if api.ApiKey == kmsg.ApiVersions.Int16() {
				version = min(max(api.MaxVersion, 0), response.MaxVersion())
			}
		}
	}
	_, err = c.exchangeVersions(version, 1, nil)
	return err
}

// exchangeVersions returns the body of the response to one request. early, unless it is nil,
// is written with that request, and its response is kept for the session.
func (c *conn) exchangeVersions(version int16, correlationID int32, early kmsg.Request) (body []byte, err error) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.params.Config.ClientID))
	frames := formatter.AppendRequest(nil, protocol.APIVersionsRequest(version), correlationID)
	if early != nil {
		frames = append(frames, formatter.AppendRequest(nil, early, earlyID)...)
	}
	if _, err := c.Write(frames); err != nil {
		return nil, err
	}
	limits := FrameLimits()
	limits.Min = protocol.CorrelationIDBytes
	for body == nil || early != nil {
		frame, err := protocol.ReadFrame(c, limits, nil)
		if err != nil {
			return nil, err
		}
		switch id := protocol.CorrelationID(frame); {
		case id == correlationID && body == nil:
			body = frame[protocol.ResponseHeaderBytes:]
		case id == earlyID && early != nil:
			if c.early, err = protocol.DecodeResponse(early, frame[protocol.ResponseHeaderBytes:]); err != nil {
				return nil, err
			}
			early = nil
		default:
			return nil, protocol.DecodingError("the response to ApiVersions has correlation ID %d, not %d", id, correlationID)
		}
	}
	return body, nil
}

package handshake

import (
	"encoding/binary"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
)

// askVersions sends ApiVersions under our own name. It uses the request versions that sarama
// would, so that sarama's requests before a login can be answered from these responses.
func (c *conn) askVersions() error {
	version := int16(3)
	if c.params.Config.Version.IsAtLeast(sarama.V3_9_0_0) {
		version = 4
	}
	body, err := c.exchangeVersions(version, 0)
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
	_, err = c.exchangeVersions(version, 1)
	return err
}

// exchangeVersions returns the body of the response to one request.
func (c *conn) exchangeVersions(version int16, correlationID int32) ([]byte, error) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.params.Config.ClientID))
	if _, err := c.Write(formatter.AppendRequest(nil, protocol.APIVersionsRequest(version), correlationID)); err != nil {
		return nil, err
	}
	var frame protocol.Buffer
	limits := FrameLimits()
	limits.Min = protocol.CorrelationIDBytes
	if err := protocol.ReadFrame(c, &frame, limits, nil); err != nil {
		return nil, err
	}
	if id := int32(binary.BigEndian.Uint32(frame.Bytes[protocol.SizeBytes:])); id != correlationID {
		return nil, protocol.DecodingError("the response to ApiVersions has correlation ID %d, not %d", id, correlationID)
	}
	return frame.Bytes[protocol.ResponseHeaderBytes:], nil
}

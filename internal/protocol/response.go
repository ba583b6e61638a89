package protocol

import (
	"encoding/binary"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/engine"
)

// DecodeResponse decodes what follows the correlation ID in the response to
// request. Byte slices in the response point into body.
func DecodeResponse(request kmsg.Request, body []byte) (kmsg.Response, error) {
	response := request.ResponseKind()
	response.SetVersion(request.GetVersion())
	if request.Key() == kmsg.ApiVersions.Int16() {
		// This response must be readable by any client: its header never has tags,
		// and a refusal of the version comes as version 0.
		if len(body) >= 2 && sarama.KError(binary.BigEndian.Uint16(body)) == sarama.ErrUnsupportedVersion {
			response.SetVersion(0)
		}
	} else if request.IsFlexible() {
		var ok bool
		if body, ok = skipTags(body); !ok {
			return nil, DecodingError("a %s response has a malformed header", kmsg.NameForKey(request.Key()))
		}
	}
	if err := response.ReadFrom(body); err != nil {
		return nil, DecodingError("a %s response is malformed: %v", kmsg.NameForKey(request.Key()), err)
	}
	return response, nil
}

// skipTags returns what follows a header's tagged fields.
func skipTags(b []byte) (rest []byte, ok bool) {
	ok = true
	uvarint := func() uint64 {
		v, n := binary.Uvarint(b)
		ok = ok && n > 0
		b = b[max(n, 0):]
		return v
	}
	for count := uvarint(); ok && count > 0; count-- {
		uvarint() // the tag
		size := uvarint()
		if size > uint64(len(b)) {
			return nil, false
		}
		b = b[size:]
	}
	return b, ok
}

// Throttle returns how long the broker wants silence after this response. From
// Kafka 2.0 on it answers at once and then mutes the connection, whatever the
// request's version. An older one has made us wait already, but may not have been
// asked for its versions, so we wait in any case, as sarama does.
func Throttle(response kmsg.Response) time.Duration {
	if throttled, ok := response.(kmsg.ThrottleResponse); ok {
		millis, _ := throttled.Throttle()
		return time.Duration(max(millis, 0)) * time.Millisecond
	}
	return 0
}

// DecodingError returns the error that sarama has for a malformed response.
func DecodingError(format string, args ...any) error {
	return sarama.PacketDecodingError{Info: fmt.Sprintf(format, args...)}
}

// ProducerID checks the ID and epoch of an InitProducerId or EndTxn response.
func ProducerID(id int64, epoch int16) (engine.ProducerID, error) {
	if id < 0 || epoch < 0 {
		return engine.ProducerID{}, DecodingError("the broker gave producer ID %d with epoch %d", id, epoch)
	}
	return engine.ProducerID{ID: id, Epoch: epoch}, nil
}

// Address joins a host and a port that a response names.
func Address(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

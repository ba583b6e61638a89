package protocol

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxMessageBytes bounds what is kept of a broker's message, which may be a stack trace.
const maxMessageBytes = 512

// brokerMessage returns the broker's explanation of a partition's error, and of its
// first invalid record.
func brokerMessage(p *kmsg.ProduceResponseTopicPartition) string {
	var message string
	if p.ErrorMessage != nil {
		message = *p.ErrorMessage
	}
	if len(p.ErrorRecords) > 0 {
		if first := p.ErrorRecords[0].ErrorMessage; first != nil && !strings.Contains(message, *first) {
			message = strings.TrimPrefix(message+": "+*first, ": ")
		}
	}
	if len(message) > maxMessageBytes {
		message = strings.ToValidUTF8(message[:maxMessageBytes], "") + "..."
	}
	return message
}

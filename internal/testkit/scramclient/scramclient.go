// Package scramclient adapts xdg-go/scram to sarama, which brings no SCRAM
// client of its own.
package scramclient

import (
	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

// New returns a client for one exchange: SCRAM-SHA-512 if that is the
// mechanism, and otherwise SCRAM-SHA-256.
func New(mechanism sarama.SASLMechanism) sarama.SCRAMClient {
	if mechanism == sarama.SASLTypeSCRAMSHA512 {
		return &client{hash: scram.SHA512}
	}
	return &client{hash: scram.SHA256}
}

type client struct {
	*scram.ClientConversation
	hash scram.HashGeneratorFcn
}

// Begin takes the password as it is, like Kafka. SASLprep would change some
// passwords, and quote others in its error.
func (c *client) Begin(username, password, authzID string) error {
	unprepped, err := c.hash.NewClientUnprepped(username, password, authzID)
	if err == nil {
		c.ClientConversation = unprepped.NewConversation()
	}
	return err
}

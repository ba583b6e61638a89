package saramapipe

import (
	"context"
	"net"

	"github.com/IBM/sarama"
)

// ownedClient is a client that the producer made for itself. It dials through
// us, so that shutting down can close its sockets from under a blocked call.
type ownedClient struct {
	sarama.Client
	user *sarama.Config
	ctx  context.Context
	// hangUp closes the client's sockets and refuses it new ones.
	hangUp context.CancelFunc
}

func newOwnedClient(addrs []string, user *sarama.Config) (*ownedClient, error) {
	c := &ownedClient{user: user}
	c.ctx, c.hangUp = context.WithCancel(context.Background())
	conf := *user
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, c
	var err error
	if c.Client, err = sarama.NewClient(addrs, &conf); err != nil {
		c.hangUp()
		return nil, explainSeedError(err)
	}
	return c, nil
}

// config returns the client's config, which it may have adjusted, with the
// user's own way of dialling.
func (c *ownedClient) config() *sarama.Config {
	conf := *c.Config()
	conf.Net.Proxy = c.user.Net.Proxy
	return &conf
}

// Dial makes the ownedClient its own proxy dialer.
func (c *ownedClient) Dial(network, address string) (net.Conn, error) {
	if c.ctx.Err() != nil {
		return nil, sarama.ErrClosedClient
	}
	conn, err := dialRaw(c.ctx, network, address, c.user)
	if err != nil || network != "tcp" {
		return conn, err // The client's DNS resolver dials here too, and needs UDP unwrapped.
	}
	return &watchedConn{Conn: conn, unwatch: context.AfterFunc(c.ctx, func() { _ = conn.Close() })}, nil
}

func (c *ownedClient) close() {
	c.hangUp()
	if err := c.Close(); err != nil {
		logf("closing the client failed: %v", err)
	}
}

type watchedConn struct {
	net.Conn
	unwatch func() bool
}

func (c *watchedConn) Close() error {
	if !c.unwatch() {
		return nil // hangUp has closed it.
	}
	return c.Conn.Close()
}

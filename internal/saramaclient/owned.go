package saramaclient

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/logging"
	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/retry"
	"github.com/saramapipe/saramapipe/internal/socket"
)

// releaseTimeout bounds the wait for calls that are blocked in the client. They
// cannot be interrupted while they sleep between retries, and end by themselves.
const releaseTimeout = 2 * time.Second

// Open makes a client for a producer to own. It dials through us, so that
// [Client.HangUp] can close its sockets from under a blocked call, and it calls
// Metadata.Retry.BackoffFunc through gate.
//
// Open also returns a copy of user with the adjustments that sarama has made.
func Open(addrs []string, user *sarama.Config, gate *retry.Gate, log logging.Logger) (*Client, *sarama.Config, error) {
	d := &dialer{conf: user}
	d.ctx, d.hangUp = context.WithCancel(context.Background())
	conf := *user
	conf.Net.Proxy.Enable, conf.Net.Proxy.Dialer = true, d
	conf.Metadata.Retry.BackoffFunc = gate.Guard(user.Metadata.Retry).BackoffFunc
	client, err := sarama.NewClient(addrs, &conf)
	if err != nil {
		d.hangUp()
		return nil, nil, explainSeedError(err)
	}
	adjusted := *client.Config()
	adjusted.Net.Proxy, adjusted.Metadata.Retry = user.Net.Proxy, user.Metadata.Retry
	return &Client{Client: client, log: log, owner: d}, &adjusted, nil
}

// HangUp closes an owned client's sockets and refuses it new ones. It never blocks.
func (c *Client) HangUp() {
	if c.owner != nil {
		c.owner.hangUp()
	}
}

// Release closes an owned client, and waits a while for the calls that are blocked
// in it. Calls that are blocked in the user's client are left to end with it.
func (c *Client) Release() {
	if c.owner == nil {
		return
	}
	c.HangUp()
	c.Go(func() {
		if err := c.Close(); err != nil {
			c.log.Printf("closing the client failed: %v", err)
		}
	})
	timeout := time.NewTimer(releaseTimeout)
	defer timeout.Stop()
	select {
	case <-c.calls.Idle():
	case <-timeout.C:
	}
}

// explainSeedError adds the likely cause where the client has read another
// protocol's first bytes as a size, which it reports only as a number.
func explainSeedError(err error) error {
	decoding, ok := errors.AsType[sarama.PacketDecodingError](err)
	if !ok {
		return err
	}
	var size int32
	if n, _ := fmt.Sscanf(decoding.Info, "message of length %d too large", &size); n == 0 {
		return err
	}
	prefix := [protocol.SizeBytes]byte(binary.BigEndian.AppendUint32(nil, uint32(size)))
	if _, cause := protocol.ResponseLimits().Check(prefix); cause != nil {
		return fmt.Errorf("%w (%w)", err, cause)
	}
	return err
}

// dialer is an owned client's Net.Proxy.Dialer. Its sockets close when ctx ends.
type dialer struct {
	conf   *sarama.Config
	ctx    context.Context
	hangUp context.CancelFunc
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	if d.ctx.Err() != nil {
		return nil, sarama.ErrClosedClient
	}
	conn, err := socket.DialRaw(d.ctx, network, address, d.conf)
	if err != nil || network != "tcp" {
		return conn, err // The client's DNS resolver dials here too, and needs UDP unwrapped.
	}
	return &watchedConn{Conn: conn, unwatch: context.AfterFunc(d.ctx, func() { _ = conn.Close() })}, nil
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

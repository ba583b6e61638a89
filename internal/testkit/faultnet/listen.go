package faultnet

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

// proxies holds the listener that stands for each broker, by the broker's address.
type proxies map[string]*serverwire.Server

// Listen opens a loopback port for each broker until the link is closed, and
// returns the addresses to bootstrap from. It is for clients that take no
// dialer: the link puts these addresses into Metadata and FindCoordinator responses,
// so it needs plaintext, and every broker by its advertised address.
func (l *Link) Listen(brokers []string) (addrs []string, err error) {
	l.mu.Lock() // which also keeps connections from reading all before it is complete
	defer l.mu.Unlock()
	if l.closing.Err() != nil {
		return nil, fmt.Errorf("faultnet: listen: %w", net.ErrClosed)
	}
	all := proxies{}
	for _, broker := range brokers {
		server, err := serverwire.Listen(func(ctx context.Context, client net.Conn) { l.serve(ctx, client, broker, all) })
		if err != nil {
			return nil, fmt.Errorf("faultnet: listen for %s: %w", broker, err)
		}
		all[broker] = server
		addrs = append(addrs, server.Addr().String())
		l.relays.Go(func() {
			<-l.closing.Done()
			server.Close()
		})
	}
	return addrs, nil
}

func (l *Link) serve(ctx context.Context, client net.Conn, broker string, all proxies) {
	upstream, err := l.connect(ctx, "tcp", broker)
	if err != nil {
		return
	}
	if c := l.relay(broker, client, upstream, all); c != nil {
		<-c.ended
	} else {
		closeAll(upstream)
	}
}

// redirect rewrites a response that names brokers. It fails on an unknown one, which a
// client would reach without crossing the link.
func (p proxies) redirect(answer *Answer) error {
	response, err := answer.Decode()
	if err != nil {
		return err
	}
	rewrite := func(host *string, port *int32) {
		addr := net.JoinHostPort(*host, strconv.Itoa(int(*port)))
		if server := p[addr]; server != nil {
			*host, *port = server.Addr().IP.String(), int32(server.Addr().Port)
		} else if *host != "" { // A refusal names none.
			err = fmt.Errorf("no listener for the broker at %s", addr)
		}
	}
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			rewrite(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		rewrite(&r.Host, &r.Port)
		for i := range r.Coordinators {
			rewrite(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	}
	answer.Wire = answer.Encode(response)
	return err
}

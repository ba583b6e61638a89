package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol"
	"github.com/saramapipe/saramapipe/internal/syncx"
)

// controlIdleTime is how long a control connection outlasts a lookup. That spans the backoffs
// of a failover, so that its lookups share one login.
const controlIdleTime = 10 * time.Second

// closeTime is what a busy broker may take to notice that a connection has ended.
const closeTime = 25 * time.Millisecond

// Control is a producer's connections for requests other than Produce. There is usually one or
// none: each is opened for a request, and closed when it is idle or has failed one. It is safe
// for concurrent use.
type Control struct {
	connect     protocol.Connect
	directory   *Directory
	idleTimeout time.Duration // of any connection

	mu     sync.Mutex     // guards the fields below, and some of each connection's
	conns  []*controlConn // until they have stopped; the latest to answer is the first
	closed bool
}

// controlConn is one socket.
type controlConn struct {
	protocol.Conn
	queue     Queue
	directory *Directory
	address   string
	dialledAt time.Time
	clusterID atomic.Value // the string that it has last shown

	// Control.mu guards these.
	users    int
	answered bool
	retired  bool // it takes no further request
	idleAt   time.Time
	idle     *time.Timer
}

// NewControl returns a Control that has no connection yet.
func NewControl(connect protocol.Connect, directory *Directory, idleTimeout time.Duration) *Control {
	return &Control{connect: connect, directory: directory, idleTimeout: idleTimeout}
}

// dial returns a connection that is the caller's to stop.
func (c *Control) dial(address string) *controlConn {
	conn := &controlConn{directory: c.directory, address: address, dialledAt: time.Now()}
	conn.Conn = c.connect(protocol.Endpoint{ID: -1, Address: func(context.Context) (string, error) { return address, nil }}, &conn.queue)
	conn.queue.Wake = conn.Wake
	return conn
}

// ask sends a request, after making sure that the address has not passed to another cluster.
// Whoever asks for metadata can tell that from the response.
func (c *controlConn) ask(ctx context.Context, request kmsg.Request) reply {
	if _, tells := request.(*kmsg.MetadataRequest); !tells && !c.isOurs() {
		err := c.directory.VerifyMember(c.address, nil, func(question kmsg.Request) (kmsg.Response, error) {
			r := c.ask(ctx, question)
			return r.response, r.err
		})
		if err != nil {
			return reply{err: err}
		}
	}
	r := c.queue.ask(ctx, request)
	if metadata, ok := r.response.(*kmsg.MetadataResponse); ok {
		id := c.directory.ClusterID()
		if metadata.ClusterID != nil && *metadata.ClusterID != "" {
			id = *metadata.ClusterID
		}
		c.clusterID.Store(id)
	}
	return r
}

func (c *controlConn) isOurs() bool {
	ours := c.directory.ClusterID()
	return ours == "" || c.clusterID.Load() == ours
}

func (c *controlConn) isUsable() bool { return !c.retired && c.queue.IsOpen() }

// ask sends a request on the route's connection, which then stays open for at least keep.
func (c *Control) ask(ctx context.Context, to route, request kmsg.Request, keep time.Duration) reply {
	conn, reused := c.take(to)
	if conn == nil {
		return reply{err: sarama.ErrShuttingDown}
	}
	r := conn.ask(ctx, request)
	r.dialled = !reused
	// A request that was given up on may hold up all behind it.
	failed := r.err != nil && !isUnlisted(r.err)
	c.release(conn, failed || !conn.isOurs(), keep)
	if failed && reused && !r.written && ctx.Err() == nil { // Its end had nothing to do with this request.
		return c.ask(ctx, route{address: to.address, anew: true}, request, keep)
	}
	return r
}

// take returns nil once c is closed. reused says that the connection has answered before.
func (c *Control) take(to route) (_ *controlConn, reused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, false
	}
	i := slices.IndexFunc(c.conns, func(conn *controlConn) bool { return conn.address == to.address && conn.isUsable() })
	if i < 0 || to.anew {
		i, c.conns = len(c.conns), append(c.conns, c.dial(to.address))
	}
	c.conns[i].users++
	return c.conns[i], c.conns[i].answered
}

// release ends a request. A connection that has answered replaces any other to its address.
func (c *Control) release(used *controlConn, failed bool, keep time.Duration) {
	c.mu.Lock()
	used.users--
	i := slices.Index(c.conns, used)
	kept := !failed && !used.retired
	if kept {
		used.answered, c.conns = true, slices.Insert(slices.Delete(c.conns, i, i+1), 0, used)
		if idleAt := time.Now().Add(keep); idleAt.After(used.idleAt) {
			if used.idle != nil {
				used.idle.Stop()
			}
			used.idleAt, used.idle = idleAt, time.AfterFunc(keep, func() {
				c.retire(func(conn *controlConn) bool { return conn == used && conn.users == 0 && conn.idleAt.Equal(idleAt) })
			})
		}
	}
	c.mu.Unlock()
	c.retire(func(conn *controlConn) bool {
		return conn == used && failed || conn != used && kept && conn.address == used.address
	})
}

// retire has the chosen connections take no further request, and stops the retired ones that have none.
func (c *Control) retire(chosen func(*controlConn) bool) {
	var unused []*controlConn
	c.mu.Lock()
	for _, conn := range c.conns {
		if conn.retired = conn.retired || chosen(conn); conn.retired && (conn.users == 0 || c.closed) {
			if unused = append(unused, conn); conn.idle != nil {
				conn.idle.Stop()
			}
		}
	}
	c.mu.Unlock()
	for _, conn := range unused {
		conn.queue.Close(sarama.ErrShuttingDown)
		conn.Stop()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conns = slices.DeleteFunc(c.conns, func(conn *controlConn) bool { return slices.Contains(unused, conn) })
}

// addresses returns where the connections lead, the latest to answer first.
func (c *Control) addresses() (open []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		if conn.isUsable() && !slices.Contains(open, conn.address) {
			open = append(open, conn.address)
		}
	}
	return open
}

// MakeRoom closes the connection to an address, unless a request is on it. It then pauses, since a
// broker counts that connection until it has seen its end. A dial that overtook that would be
// refused, and the lookup which follows a refusal would take the place again.
//
// Only a connection from before the refusal can have caused it. A later one shows that the broker is back.
func (c *Control) MakeRoom(ctx context.Context, address string, refusedAt time.Time) {
	closed := false
	c.retire(func(conn *controlConn) bool {
		idle := conn.address == address && conn.users == 0 && conn.dialledAt.Before(refusedAt)
		closed = closed || idle
		return idle
	})
	if closed {
		syncx.Sleep(ctx, closeTime)
	}
}

// Reset closes each connection, as soon as no request is on it.
func (c *Control) Reset() { c.retire(func(*controlConn) bool { return true }) }

// Close fails all requests, present and future, and waits for the connections' goroutines.
func (c *Control) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.Reset()
}

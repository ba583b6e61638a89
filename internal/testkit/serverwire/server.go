package serverwire

import (
	"context"
	"net"
	"sync"
)

// Server accepts connections on a loopback port.
type Server struct {
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Listen serves each connection on a goroutine, and closes it when serve
// returns or its context ends.
func Listen(serve func(context.Context, net.Conn)) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &Server{listener: listener, cancel: cancel}
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.running.Go(func() {
				ctx, hangUp := context.WithCancel(ctx)
				defer hangUp()
				context.AfterFunc(ctx, func() { _ = conn.Close() })
				serve(ctx, conn)
			})
		}
	})
	return s, nil
}

// Addr returns the address to dial.
func (s *Server) Addr() *net.TCPAddr { return s.listener.Addr().(*net.TCPAddr) }

// Close ends every connection and waits for them.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.cancel()
	s.running.Wait()
}

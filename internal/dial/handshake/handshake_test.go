package handshake_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/dial/handshake"
	"github.com/saramapipe/saramapipe/internal/protocol"
)

// These tests run on the real clock: sarama's Broker waits on a mutex, which stops
// that of synctest.

// fakeBroker is a socket that answers each request as the socket's reader would.
type fakeBroker struct {
	net.Conn
	handshake *handshake.Handshake
	loginCode sarama.KError
	silent    bool
	old       bool // it knows ApiVersions only up to version 2
	software  string
	asked     []kmsg.Key
}

func (b *fakeBroker) Write(request []byte) (int, error) {
	key := kmsg.Key(binary.BigEndian.Uint16(request[protocol.SizeBytes:]))
	b.asked = append(b.asked, key)
	response := key.Response()
	response.SetVersion(int16(binary.BigEndian.Uint16(request[protocol.SizeBytes+2:])))
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		r.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{MaxVersion: 7}, {ApiKey: 17, MaxVersion: 1}, {ApiKey: 36, MaxVersion: 1}}
		if b.software += string(request); b.old && r.Version > 2 {
			r.Version, r.ErrorCode = 0, int16(sarama.ErrUnsupportedVersion)
			r.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: key.Int16(), MaxVersion: 2}}
		}
	case *kmsg.SASLAuthenticateResponse:
		r.ErrorCode, r.SessionLifetimeMillis = int16(b.loginCode), (100 * time.Hour).Milliseconds()
	}
	frame := append(make([]byte, protocol.SizeBytes), request[protocol.RequestCorrelationAt:][:protocol.CorrelationIDBytes]...)
	frame = response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-protocol.SizeBytes))
	if !b.silent {
		go func(h *handshake.Handshake) { _ = h.Deliver(frame) }(b.handshake)
	}
	return len(request), nil
}

func (b *fakeBroker) params(t *testing.T) handshake.Params {
	t.Helper()
	conf := sarama.NewConfig()
	conf.Version = sarama.V2_2_0_0
	conf.Net.SASL.Enable, conf.Net.SASL.User, conf.Net.SASL.Password = true, "user", "password"
	return handshake.Params{
		Config: conf, Socket: b, Address: "broker.test:9092", Alive: t.Context(),
		StepTimeout: time.Minute, ErrTimeout: os.ErrDeadlineExceeded,
	}
}

func (b *fakeBroker) run(p handshake.Params) (handshake.Session, error) {
	b.handshake = handshake.New(context.Background(), p)
	return b.handshake.Run()
}

func TestASessionHasTheVersionsAndIsRenewedWithoutAskingForThem(t *testing.T) {
	b := &fakeBroker{}
	p := b.params(t)
	for _, want := range [][]kmsg.Key{
		{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate},
		{kmsg.SASLHandshake, kmsg.SASLAuthenticate},
	} {
		session, err := b.run(p)
		require.NoError(t, err)
		require.Equal(t, want, b.asked)
		require.InDelta(t, 90, time.Until(session.RenewAt).Hours(), 5.1)
		produce := &kmsg.ProduceRequest{Version: 11}
		require.NoError(t, session.Versions.Fit(produce))
		require.EqualValues(t, 7, produce.Version)
		p.Previous, b.asked = session, nil
	}
	require.ErrorContains(t, b.handshake.Deliver(nil), "did not ask for")
}

func TestApiVersionsGoesUnderOurNameAndIsRepeatedOnlyForAnOldBroker(t *testing.T) {
	for _, old := range []bool{false, true} {
		b := &fakeBroker{old: old}
		session, err := b.run(b.params(t))
		require.NoError(t, err)
		want := []kmsg.Key{kmsg.ApiVersions, kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}
		if !old {
			want = want[1:]
		}
		require.Equal(t, want, b.asked)
		require.Contains(t, b.software, "saramapipe")
		require.True(t, session.Versions.Lists(kmsg.Produce))
	}
}

func TestAFailedHandshakeNamesItsCause(t *testing.T) {
	refusing := &fakeBroker{loginCode: sarama.ErrSASLAuthenticationFailed}
	_, err := refusing.run(refusing.params(t))
	require.ErrorIs(t, err, sarama.ErrSASLAuthenticationFailed)

	silent := &fakeBroker{silent: true}
	p := silent.params(t)
	p.StepTimeout = time.Millisecond
	_, err = silent.run(p)
	require.Equal(t, os.ErrDeadlineExceeded, err)

	lost := &fakeBroker{silent: true}
	p = lost.params(t)
	alive, fail := context.WithCancelCause(t.Context())
	fail(io.ErrClosedPipe)
	p.Alive = alive
	_, err = lost.run(p)
	require.Equal(t, io.ErrClosedPipe, err)
}

// closedSocket is one that we have closed ourselves, because its reader failed.
type closedSocket struct{ net.Conn }

func (closedSocket) Write([]byte) (int, error) { return 0, net.ErrClosed }

func TestAHangUpIsNotHiddenByOurOwnClose(t *testing.T) {
	b := &fakeBroker{}
	params := b.params(t)
	alive, fail := context.WithCancelCause(t.Context())
	fail(io.EOF)
	params.Socket, params.Alive = closedSocket{}, alive
	_, err := b.run(params)
	require.Equal(t, io.EOF, err)
}

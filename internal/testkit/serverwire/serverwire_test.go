package serverwire_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/serverwire"
)

func framed(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("client")).AppendRequest(nil, request, 7)
}

func TestReadFrame(t *testing.T) {
	const first, second = "\x00\x00\x00\x03abc", "\x00\x00\x00\x00"
	stream, buffer := iotest.OneByteReader(strings.NewReader(first+second)), make([]byte, 16)
	for _, want := range []string{first, second} {
		frame, err := serverwire.ReadFrame(stream, buffer, 3)
		require.NoError(t, err)
		assert.Equal(t, want, string(frame))
		assert.Same(t, &buffer[0], &frame[0])
	}
	_, err := serverwire.ReadFrame(stream, nil, 3)
	assert.ErrorIs(t, err, io.EOF)

	for input, want := range map[string]string{
		"\x00\x00\x00\x04abcd": "4 bytes is outside the limit of 3",
		"\xff\xff\xff\xff":     "-1 bytes",
		"\x00\x00\x00\x03a":    "unexpected EOF",
		"\x00\x00":             "unexpected EOF",
	} {
		_, err := serverwire.ReadFrame(strings.NewReader(input), nil, 3)
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryVersionOfProduceIsParsed(t *testing.T) {
	for version := range new(kmsg.ProduceRequest).MaxVersion() + 1 {
		for _, acks := range []int16{0, 1, -1} {
			sent := &kmsg.ProduceRequest{Version: version, Acks: acks, TransactionID: kmsg.StringPtr("id"), TimeoutMillis: 5}
			header, body, err := serverwire.ParseRequest(framed(sent))
			require.NoError(t, err)
			assert.Equal(t, serverwire.Header{Key: kmsg.Produce, Version: version, CorrelationID: 7}, header)
			assert.Equal(t, acks != 0, header.ExpectsResponse(body), "v%d, acks=%d", version, acks)
			got, err := header.DecodeRequest(body)
			require.NoError(t, err)
			assert.Equal(t, sent.AppendTo(nil), got.AppendTo(nil))
		}
	}
}

func TestBrokenRequestsAreRefused(t *testing.T) {
	frame := framed(&kmsg.MetadataRequest{Version: 12})
	header, body, err := serverwire.ParseRequest(frame)
	require.NoError(t, err)
	for length := range len(frame) - len(body) {
		_, _, err := serverwire.ParseRequest(frame[:length])
		assert.ErrorContains(t, err, "within its header", length)
	}
	_, err = header.DecodeRequest(body[:1])
	assert.ErrorContains(t, err, "Metadata v12 request")
	_, _, err = serverwire.ParseRequest(bytes.Repeat([]byte{0x7f}, 20))
	assert.ErrorContains(t, err, "no request has the key")
}

func TestResponseHeaderHasTagsIfFlexibleExceptForApiVersions(t *testing.T) {
	for _, c := range []struct {
		key     kmsg.Key
		version int16
		tags    string
	}{{kmsg.Metadata, 8, ""}, {kmsg.Metadata, 9, "\x00"}, {kmsg.ApiVersions, 0, ""}, {kmsg.ApiVersions, 3, ""}} {
		t.Run(fmt.Sprint(c.key.Name(), c.version), func(t *testing.T) {
			header := serverwire.Header{Key: c.key, Version: c.version, CorrelationID: 7}
			response := header.NewRequest().ResponseKind()
			body := response.AppendTo(nil)
			want := append([]byte{0, 0, 0, byte(4 + len(c.tags) + len(body)), 0, 0, 0, 7}, c.tags+string(body)...)

			frame := header.EncodeResponse([]byte("stale"), response)
			assert.Equal(t, want, frame)
			id, ok := serverwire.ResponseCorrelationID(frame)
			assert.True(t, ok)
			assert.EqualValues(t, 7, id)
			decoded, err := header.DecodeResponse(frame)
			require.NoError(t, err)
			assert.Equal(t, body, decoded.AppendTo(nil))

			_, ok = serverwire.ResponseCorrelationID(frame[:7])
			assert.False(t, ok)
			_, err = header.DecodeResponse(frame[:7])
			assert.ErrorContains(t, err, "within its header")
		})
	}
}

func TestCloseEndsConnectionsAndWaitsForThem(t *testing.T) {
	serving, ended := make(chan struct{}), false
	server, err := serverwire.Listen(func(_ context.Context, conn net.Conn) {
		close(serving)
		_, _ = io.Copy(io.Discard, conn)
		ended = true
	})
	require.NoError(t, err)
	client, err := net.Dial("tcp", server.Addr().String())
	require.NoError(t, err)
	defer func() { _ = client.Close() }()

	<-serving
	server.Close()
	assert.True(t, ended)
	_, err = client.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}

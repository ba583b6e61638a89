package protocol

import (
	"bytes"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func TestFramesAreReadWholeHoweverTheyArrive(t *testing.T) {
	frames := []string{"\x00\x00\x00\x06\x00\x00\x00\x01ab", "\x00\x00\x00\x04\x00\x00\x00\x02"}
	r := iotest.OneByteReader(strings.NewReader(frames[0] + frames[1]))
	var frame Buffer
	var ids []int32
	note := func(id int32) error { ids = append(ids, id); return nil }
	for _, want := range frames {
		require.NoError(t, ReadFrame(r, &frame, ResponseLimits(), note))
		require.Equal(t, want, string(frame.Bytes))
	}
	require.Equal(t, []int32{1, 2}, ids)
	require.Equal(t, io.EOF, ReadFrame(r, &frame, ResponseLimits(), note))

	for cut := 1; cut < len(frames[0]); cut++ {
		require.Equal(t, io.ErrUnexpectedEOF, ReadFrame(strings.NewReader(frames[0][:cut]), &frame, ResponseLimits(), note))
	}
}

func TestAWrongCorrelationIDFailsBeforeTheBodyArrives(t *testing.T) {
	header := strings.NewReader("\x00\x10\x00\x00\x00\x00\x00\x07")
	require.Equal(t, io.ErrNoProgress, ReadFrame(header, new(Buffer), ResponseLimits(), func(int32) error { return io.ErrNoProgress }))
}

func TestASizePrefixAloneAllocatesLittle(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := ReadFrame(strings.NewReader("\x06\x00\x00\x00 is 96 MiB"), new(Buffer), ResponseLimits(), nil)
	runtime.ReadMemStats(&after)
	require.Equal(t, io.ErrUnexpectedEOF, err)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

// FuzzFrames feeds the reader's framing a stream. Whatever it accepts must be
// exactly the bytes that the stream holds.
func FuzzFrames(f *testing.F) {
	for _, seed := range []string{
		"", "\x00\x00\x00\x06\x00\x00\x00\x01ab\x00\x00\x00\x04\x00\x00\x00\x02", "\x00\x00\x00\x03abc",
		"\x00\x00\x00\x09\x00\x00\x00\x01", "\x06\x00\x00\x00\x00\x00\x00\x00x", "\xff\xff\xff\xff",
		"HTTP/1.1 400 Bad Request\r\n", "\x15\x03\x03\x00\x02\x02\x50", "SSH-2.0-OpenSSH\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		var rebuilt []byte
		for r := bytes.NewReader(stream); ; {
			var frame Buffer
			err := ReadFrame(r, &frame, ResponseLimits(), func(int32) error { return nil })
			require.LessOrEqual(t, cap(frame.Bytes), 4*(len(stream)+readStep))
			if err != nil {
				break
			}
			rebuilt = append(rebuilt, frame.Bytes...)
			require.Len(t, rebuilt, len(stream)-r.Len())
		}
		require.True(t, bytes.HasPrefix(stream, rebuilt))
	})
}

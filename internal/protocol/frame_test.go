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
	var ids []int32
	note := func(id int32) error { ids = append(ids, id); return nil }
	for _, want := range frames {
		frame, err := ReadFrame(r, ResponseLimits(), note)
		require.NoError(t, err)
		require.Equal(t, want, string(frame))
	}
	require.Equal(t, []int32{1, 2}, ids)
	_, err := ReadFrame(r, ResponseLimits(), note)
	require.Equal(t, io.EOF, err)

	for cut := 1; cut < len(frames[0]); cut++ {
		_, err := ReadFrame(strings.NewReader(frames[0][:cut]), ResponseLimits(), note)
		require.Equal(t, io.ErrUnexpectedEOF, err)
	}
}

func TestAWrongCorrelationIDFailsBeforeTheBodyArrives(t *testing.T) {
	header := strings.NewReader("\x00\x10\x00\x00\x00\x00\x00\x07")
	_, err := ReadFrame(header, ResponseLimits(), func(int32) error { return io.ErrNoProgress })
	require.Equal(t, io.ErrNoProgress, err)
}

func TestASizePrefixAloneAllocatesLittle(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := ReadFrame(strings.NewReader("\x06\x00\x00\x00 is 96 MiB"), ResponseLimits(), nil)
	runtime.ReadMemStats(&after)
	require.Equal(t, io.ErrUnexpectedEOF, err)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

// boundedReads fails a test whose reader has allocated more than limit bytes.
type boundedReads struct {
	t *testing.T
	io.Reader
	limit int
}

func (r boundedReads) Read(p []byte) (int, error) {
	require.LessOrEqual(r.t, cap(p), r.limit)
	return r.Reader.Read(p)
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
			frame, err := ReadFrame(boundedReads{t, r, 4 * (len(stream) + readStep)}, ResponseLimits(), func(int32) error { return nil })
			if err != nil {
				break
			}
			rebuilt = append(rebuilt, frame...)
			require.Len(t, rebuilt, len(stream)-r.Len())
		}
		require.True(t, bytes.HasPrefix(stream, rebuilt))
	})
}

package recordbatch

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// zstdWindow covers a whole batch of the default size. The library's own default
// would take 16 MiB for each worker.
const zstdWindow = 1 << 20

// Codec compresses batches. It is safe for concurrent use, and takes no lock
// while it works. A nil Codec leaves batches as they are.
type Codec struct {
	kind    sarama.CompressionCodec
	workers sync.Pool
}

// codecs holds the *Codec for each setting in use, so that all producers of a
// process share their workers.
var codecs sync.Map

type setting struct {
	kind  sarama.CompressionCodec
	level int
}

// worker holds the state that a codec can reuse from one batch to the next.
type worker struct {
	compress func(dst, src []byte) []byte
	output   []byte
}

// NewCodec returns the codec for sarama's settings, with sarama's reading of
// the level: gzip and zstd have one, snappy and lz4 ignore it.
func NewCodec(kind sarama.CompressionCodec, level int) (*Codec, error) {
	if kind == sarama.CompressionNone {
		return nil, nil
	}
	if c, ok := codecs.Load(setting{kind, level}); ok {
		return c.(*Codec), nil
	}
	first, err := newWorker(kind, level)
	if err != nil {
		return nil, err
	}
	c := &Codec{kind: kind}
	c.workers.New = func() any {
		w, _ := newWorker(kind, level) // The same settings have just worked.
		return w
	}
	c.workers.Put(first)
	shared, _ := codecs.LoadOrStore(setting{kind, level}, c)
	return shared.(*Codec), nil
}

func newWorker(kind sarama.CompressionCodec, level int) (*worker, error) {
	switch kind {
	case sarama.CompressionGZIP:
		if level == sarama.CompressionLevelDefault {
			level = gzip.DefaultCompression
		}
		w, err := gzip.NewWriterLevel(nil, level)
		return streamWorker(w, func(out io.Writer, _ int) { w.Reset(out) }), err
	case sarama.CompressionSnappy:
		return &worker{compress: xerial.Encode}, nil
	case sarama.CompressionLZ4:
		w := lz4.NewWriter(nil)
		return streamWorker(w, func(out io.Writer, _ int) { w.Reset(out) }), w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	case sarama.CompressionZSTD:
		speed := zstd.SpeedDefault
		if level != sarama.CompressionLevelDefault {
			speed = zstd.EncoderLevelFromZstd(level)
		}
		w, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(zstdWindow), zstd.WithLowerEncoderMem(true))
		// Not EncodeAll: that makes a channel, which would tie a shared worker to the
		// synctest bubble of whichever test used it first.
		return streamWorker(w, func(out io.Writer, size int) { w.ResetContentSize(out, int64(size)) }), err
	default:
		return nil, fmt.Errorf("there is no codec %d", int(kind))
	}
}

// streamWorker calls reset to start w on an input of the given size.
func streamWorker(w io.WriteCloser, reset func(out io.Writer, size int)) *worker {
	return &worker{compress: func(dst, src []byte) []byte {
		// These fail only if the writer beneath them does, and a Buffer does not.
		out := bytes.NewBuffer(dst)
		reset(out, len(src))
		_, _ = w.Write(src)
		_ = w.Close()
		return out.Bytes()
	}}
}

// compressTail replaces buf[from:] by its compressed form.
func (c *Codec) compressTail(buf []byte, from int) []byte {
	w := c.workers.Get().(*worker)
	defer c.workers.Put(w)
	src := buf[from:]
	// Room for records that do not shrink, so that the output is allocated once.
	w.output = w.compress(slices.Grow(w.output[:0], len(src)+len(src)/16), src)
	return append(buf[:from], w.output...)
}

package recordbatch

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/IBM/sarama"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec compresses batches. It is safe for concurrent use, and takes no lock
// while it works. A nil Codec leaves batches as they are.
type Codec struct {
	kind    sarama.CompressionCodec
	workers sync.Pool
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
	return c, nil
}

func newWorker(kind sarama.CompressionCodec, level int) (*worker, error) {
	switch kind {
	case sarama.CompressionGZIP:
		if level == sarama.CompressionLevelDefault {
			level = gzip.DefaultCompression
		}
		w, err := gzip.NewWriterLevel(nil, level)
		return streamWorker(w), err
	case sarama.CompressionSnappy:
		return &worker{compress: xerial.Encode}, nil
	case sarama.CompressionLZ4:
		w := lz4.NewWriter(nil)
		return streamWorker(w), w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	case sarama.CompressionZSTD:
		speed := zstd.SpeedDefault
		if level != sarama.CompressionLevelDefault {
			speed = zstd.EncoderLevelFromZstd(level)
		}
		w, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(speed), zstd.WithEncoderConcurrency(1))
		return &worker{compress: func(dst, src []byte) []byte { return w.EncodeAll(src, dst) }}, err
	default:
		return nil, fmt.Errorf("there is no codec %d", int(kind))
	}
}

type streamCompressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

func streamWorker(w streamCompressor) *worker {
	return &worker{compress: func(dst, src []byte) []byte {
		// These fail only if the writer beneath them does, and a Buffer does not.
		out := bytes.NewBuffer(dst)
		w.Reset(out)
		_, _ = w.Write(src)
		_ = w.Close()
		return out.Bytes()
	}}
}

// compressTail replaces buf[from:] by its compressed form.
func (c *Codec) compressTail(buf []byte, from int) []byte {
	w := c.workers.Get().(*worker)
	defer c.workers.Put(w)
	w.output = w.compress(w.output[:0], buf[from:])
	return append(buf[:from], w.output...)
}

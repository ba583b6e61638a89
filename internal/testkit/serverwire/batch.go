package serverwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/IBM/sarama"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/protocol/recordbatch"
)

const (
	// Positions in a batch's header.
	magicAt, attributesAt, headerSize = 16, 21, 61

	codecAttributes        = 1<<3 - 1
	transactionalAttribute = 1 << 4
	controlAttribute       = 1 << 5

	// maxZstdWindow is what zstd's highest level asks for.
	maxZstdWindow = 128 << 20
)

var errTooLarge = errors.New("the records exceed the limit")

// Batch is a decoded batch.
type Batch struct {
	Producer recordbatch.Producer
	Records  []Record
}

// Record is one record of a batch. A null key or value is nil.
type Record struct {
	Timestamp  int64 // in milliseconds
	Key, Value []byte
	Headers    []sarama.RecordHeader
}

// DecodeBatch parses exactly one batch as a producer sends it, whose records take at
// most maxBytes once decompressed. The result may refer to encoded.
func DecodeBatch(encoded []byte, maxBytes int) (Batch, error) {
	var header kmsg.RecordBatch
	switch {
	case len(encoded) > magicAt && encoded[magicAt] != 2:
		return Batch{}, fmt.Errorf("the batch has format version %d, not 2", encoded[magicAt])
	case header.ReadFrom(encoded) != nil || len(encoded) != headerSize+len(header.Records):
		return Batch{}, fmt.Errorf("%d bytes are not one whole batch", len(encoded))
	case uint32(header.CRC) != crc32.Checksum(encoded[attributesAt:], crc32.MakeTable(crc32.Castagnoli)):
		return Batch{}, errors.New("the batch's CRC is wrong")
	case header.Attributes&controlAttribute != 0:
		return Batch{}, errors.New("only a broker writes a control batch")
	}
	plain, err := decompress(sarama.CompressionCodec(header.Attributes&codecAttributes), header.Records, maxBytes)
	if err == nil && len(plain) > maxBytes {
		err = errTooLarge
	}
	if err != nil {
		return Batch{}, fmt.Errorf("unpack the batch into %d bytes: %w", maxBytes, err)
	}
	records, err := decodeRecords(plain, header.FirstTimestamp)
	if err != nil {
		return Batch{}, err
	}
	if len(records) != int(header.NumRecords) {
		return Batch{}, fmt.Errorf("the batch holds %d records, but its header says %d", len(records), header.NumRecords)
	}
	return Batch{Records: records, Producer: recordbatch.Producer{
		ID: header.ProducerID, Epoch: header.ProducerEpoch, Sequence: header.FirstSequence,
		Transactional: header.Attributes&transactionalAttribute != 0,
	}}, nil
}

func decodeRecords(plain []byte, baseTimestamp int64) ([]Record, error) {
	var records []Record
	for len(plain) > 0 {
		size, prefix := binary.Varint(plain)
		var r kmsg.Record
		if prefix <= 0 || size < 0 || size > int64(len(plain)-prefix) || r.ReadFrom(plain[:prefix+int(size)]) != nil {
			return nil, fmt.Errorf("record %d of the batch is malformed", len(records))
		}
		plain = plain[prefix+int(size):]
		record := Record{Timestamp: baseTimestamp + r.TimestampDelta64, Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
		}
		records = append(records, record)
	}
	return records, nil
}

// decompress stops once it has more than maxBytes. It leaves no goroutine or
// finalizer behind, so it can run in a synctest bubble.
func decompress(kind sarama.CompressionCodec, src []byte, maxBytes int) ([]byte, error) {
	readAll := func(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, int64(maxBytes)+1)) }
	switch kind {
	case sarama.CompressionNone:
		return src, nil
	case sarama.CompressionGZIP:
		r, err := gzip.NewReader(bytes.NewReader(src))
		if err != nil {
			return nil, err
		}
		return readAll(r)
	case sarama.CompressionSnappy:
		return decompressSnappy(src, maxBytes)
	case sarama.CompressionLZ4:
		return readAll(lz4.NewReader(bytes.NewReader(src)))
	case sarama.CompressionZSTD:
		r, err := zstd.NewReader(bytes.NewReader(src), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		defer r.Close()
		return readAll(r)
	default:
		return nil, fmt.Errorf("there is no codec %d", int(kind))
	}
}

// decompressSnappy doubles its buffer until the records fit, because xerial's
// framing has no streaming reader and does not state the total size.
func decompressSnappy(src []byte, maxBytes int) ([]byte, error) {
	for size := 4*len(src) + 1; ; size *= 2 {
		plain, err := xerial.DecodeCapped(make([]byte, 0, min(size, maxBytes)), src)
		if !errors.Is(err, xerial.ErrDstTooSmall) {
			return plain, err
		}
		if size >= maxBytes {
			return nil, errTooLarge
		}
	}
}

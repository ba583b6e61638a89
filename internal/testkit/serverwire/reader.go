package serverwire

import "encoding/binary"

// reader takes a header's fields from the front of rest. Once one is cut short or
// malformed, it and all after it read as zero. franz-go's kbin does the same, but
// would make users of package mocks require all of that module.
type reader struct {
	rest   []byte
	failed bool
}

// Ok lets [kmsg.SkipTags] stop at a count of tags that the frame cannot hold.
func (r *reader) Ok() bool { return !r.failed }

func (r *reader) Span(n int) (span []byte) {
	if r.failed = r.failed || n < 0 || n > len(r.rest); !r.failed {
		span, r.rest = r.rest[:n], r.rest[n:]
	}
	return span
}

func (r *reader) Uvarint() uint32 {
	value, size := binary.Uvarint(r.rest)
	if r.failed = r.failed || size <= 0 || value>>32 != 0; r.failed {
		return 0
	}
	r.Span(size)
	return uint32(value)
}

func (r *reader) int16() int16 { return int16(r.bigEndian(2)) }
func (r *reader) int32() int32 { return int32(r.bigEndian(4)) }

func (r *reader) bigEndian(size int) (value uint32) {
	for _, b := range r.Span(size) {
		value = value<<8 | uint32(b)
	}
	return value
}

// Both kinds of string may be null.
func (r *reader) skipString()        { r.Span(max(int(r.int16()), 0)) }
func (r *reader) skipCompactString() { r.Span(max(int(r.Uvarint())-1, 0)) }

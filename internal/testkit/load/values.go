package load

import "math/rand/v2"

// Values hands out incompressible record values without allocating. They
// overlap in memory, so they are read-only.
type Values struct {
	noise      []byte
	size, next int
}

const distinctValues = 1 << 20

// NewValues returns a source of values of the given size, the same on every run.
func NewValues(size int) *Values {
	noise := make([]byte, distinctValues+size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return &Values{noise: noise, size: size}
}

// Next returns the next value.
func (v *Values) Next() []byte {
	from := v.next
	v.next = (v.next + v.size) % distinctValues
	return v.noise[from : from+v.size : from+v.size]
}

// NextRecord returns the next value as a record without a key.
func (v *Values) NextRecord() Record { return Record{Value: v.Next()} }

package ordering

import "time"

// oldAge is the timestamp age from which a broker may drop its state for the
// producer at any moment.
const oldAge = time.Hour

// Batch is a pointer to the caller's batch, which embeds an [Entry].
type Batch interface {
	comparable
	// Len is the number of its records.
	Len() int
	// MaxTimestamp is the latest of their timestamps, in milliseconds since 1970.
	MaxTimestamp() int64

	entry() *Entry
}

// Entry is what a [Stream] keeps in each batch.
type Entry struct {
	sequence     int64 // counts on without wrapping
	pass         int   // the last resend pass that sent it
	inFlight     bool
	maybeWritten bool
	withdrawn    bool // refused for its records, and not sent again under this sequence
}

func (e *Entry) entry() *Entry { return e } //nolint:unused // It is called through the type parameter.

// InFlight reports whether an attempt awaits its response.
func (e *Entry) InFlight() bool { return e.inFlight }

// MaybeWritten reports whether an attempt that has ended may have been appended.
func (e *Entry) MaybeWritten() bool { return e.maybeWritten }

// Result is the end of a batch that has left its stream.
type Result[B Batch] struct {
	Batch   B
	Written bool
	// Offset is that of a written batch's first record, or -1 if it is not known.
	Offset int64
	// MaybeWritten says that a batch may be in the log although it has failed.
	MaybeWritten bool
}

// endOf returns the sequence that follows b's last record.
func endOf[B Batch](b B) int64 { return b.entry().sequence + int64(b.Len()) }

func isOld[B Batch](b B, now time.Time) bool { return b.MaxTimestamp() < now.Add(-oldAge).UnixMilli() }

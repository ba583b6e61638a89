package ordering

// Batch is a pointer to the caller's batch, which embeds an [Entry].
type Batch interface {
	comparable
	// Len is the number of its records.
	Len() int

	entry() *Entry
}

// Entry is what a [Stream] keeps in each batch.
type Entry struct {
	sequence     int64 // counts on without wrapping
	serial       int   // counts the stream's new batches
	pass         int   // the last resend pass that sent it
	inFlight     bool
	maybeWritten bool
	numbered     bool // an attempt that may have been appended had sequences
	replicating  bool // the broker has said that it waited in vain for replicas, and has not refused its sequence since
	seen         bool // a read has found it, but perhaps on too few replicas
	withdrawn    bool // refused for its records, and not sent again under this sequence
}

func (e *Entry) entry() *Entry { return e } //nolint:unused // It is called through the type parameter.

// InFlight reports whether an attempt awaits its response.
func (e *Entry) InFlight() bool { return e.inFlight }

// MaybeWritten reports whether an attempt that has ended may have been appended.
func (e *Entry) MaybeWritten() bool { return e.maybeWritten }

// Fate is what is known of an attempt that has failed.
type Fate uint8

const (
	// NotWritten is for a refusal, and for a request that never reached the socket.
	NotWritten Fate = iota
	// MaybeWritten is for a lost response, and for an error that can follow the append.
	MaybeWritten
	// Replicating is for REQUEST_TIMED_OUT and NOT_ENOUGH_REPLICAS_AFTER_APPEND.
	Replicating
)

// Position is where and when a batch was appended. Each is -1 if it is not known.
type Position struct {
	// Offset is that of its first record.
	Offset int64
	// AppendTime is the broker's timestamp, in milliseconds since 1970.
	AppendTime int64
}

// Result is the end of a batch that has left its stream.
type Result[B Batch] struct {
	Batch   B
	Written bool
	// Position is that of a written batch.
	Position
	// MaybeWritten says that a batch may be in the log although it has failed.
	MaybeWritten bool
}

// Logged is what the log shows of a batch without its records.
type Logged struct {
	BatchHeader
	Position
	// Records is the number that it was written with.
	Records int
}

// endOf returns the sequence that follows b's last record.
func endOf[B Batch](b B) int64 { return b.entry().sequence + int64(b.Len()) }

func isMaybeWritten[B Batch](b B) bool { return b.entry().maybeWritten }

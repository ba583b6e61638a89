package engine

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/protocol/errcode"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// dialRefreshes is the most refreshes that sarama has between a record's retries while dials
// fail: its broker's, its partition's, and one for the batch ahead.
const dialRefreshes = 3

// retries is what one batch has spent of Options.Retries.
type retries struct {
	own     int  // attempts that failed while it was first in line
	shared  int  // rounds that it has waited through since its partition last made progress
	lookups int  // those that found no leader in that time; they count only while none does
	owes    bool // it has yet to pay for the round that is under way
	behind  bool // the latest of those rounds was another batch's failure
}

func (r *retries) spent() int { return r.own + r.shared }

// budget follows a partition's failures since its last success. They come in rounds: all that
// fails until nothing is in flight makes one, and a backoff follows it.
type budget struct {
	// The round that is under way:
	failed  bool
	charged bool            // it costs the queue a retry
	redial  bool            // it is a failed dial, and the next need not wait for a refresh
	refresh errcode.Refresh // the strongest wish for metadata among its failures
	began   mono.Time
	cause   error // the latest

	rounds    int       // since the last success
	excused   int       // those that cost no retry
	queuePaid bool      // a batch may have paid for a round or a lookup in that time
	dialsPaid mono.Time // until when the retries that dials have cost would have lasted, without refreshes
}

// noteFailure reports whether metadata should be asked for at once. A new leader ends the first
// backoff early, and later ones end with a refresh anyway.
func (b *budget) noteFailure(cause error, refresh errcode.Refresh, now mono.Time) (refreshNow bool) {
	b.noteTrouble(now)
	refreshNow = b.rounds == 0 && b.refresh == errcode.RefreshNever && refresh != errcode.RefreshNever
	b.failed, b.cause, b.refresh = true, cause, max(b.refresh, refresh)
	return refreshNow
}

// noteTrouble dates a failure, whether or not it costs a retry.
func (b *budget) noteTrouble(now mono.Time) {
	if !b.failed {
		b.began = now
	}
}

// endRound returns the round that has ended.
func (b *budget) endRound() (ended budget) {
	b.rounds++
	ended = *b
	b.failed, b.charged, b.redial, b.refresh = false, false, false, errcode.RefreshNever
	return ended
}

// noteProgress reports whether there is anything to forgive.
func (b *budget) noteProgress() (forgive bool) {
	forgive = b.queuePaid
	b.rounds, b.excused, b.charged, b.queuePaid = 0, 0, false, false
	return forgive
}

// dialCostsRetry lets a budget outlast sarama's, which waits for refreshes between its dials.
// We dial after each backoff, to be back as soon as the broker is.
func (b *budget) dialCostsRetry(backoff, refresh time.Duration, now mono.Time) bool {
	due := b.dialsPaid.Add(backoff + dialRefreshes*refresh)
	switch {
	case b.rounds == 0 || due.Before(now.Add(-backoff)):
		b.dialsPaid = now
	case due.After(now):
		return false
	default:
		b.dialsPaid = due
	}
	return true
}

// Backoff is one backoff of one partition.
type Backoff[M any] struct {
	// Lookup says that it precedes the next refresh of a lookup, and not a batch.
	Lookup bool
	Retry  int

	partition *Partition[M]
	serial    int
	from      mono.Time // the failure, so that draining adds nothing to the wait
}

// pause is where a partition's backoff stands.
type pause struct {
	active       bool
	serial       int           // counts them
	until        mono.Time     // zero until it has its length
	length       time.Duration // of the latest before a batch
	refreshAfter bool          // ask for metadata when it ends, and wait for it
}

func (t *retrier[M]) backoff(backoff Backoff[M], refreshAfter bool) {
	e := t.p.engine
	t.pause = pause{active: true, serial: t.pause.serial + 1, length: t.pause.length, refreshAfter: refreshAfter}
	backoff.partition, backoff.serial = t.p, t.pause.serial
	length := e.opts.Backoff
	if backoff.Lookup {
		length = e.opts.LookupBackoff
	}
	if length == nil {
		e.effects.Backoffs = append(e.effects.Backoffs, backoff)
	} else {
		e.SetBackoff(backoff, length(backoff.Retry), e.now)
	}
}

// SetBackoff gives a backoff its length.
func (e *Engine[M]) SetBackoff(backoff Backoff[M], length time.Duration, now mono.Time) {
	e.now = now
	if pause := &backoff.partition.retry.pause; pause.active && pause.serial == backoff.serial {
		if pause.until = backoff.from.Add(length); !backoff.Lookup {
			pause.length = length
		}
		e.scanBy(pause.until)
	}
}

func (t *retrier[M]) resumeIfDue() {
	p := t.p
	switch pause := &t.pause; {
	case !pause.active || pause.until.IsZero():
	case pause.until.After(p.engine.now):
		p.engine.scanBy(pause.until)
	default:
		if pause.active = false; pause.refreshAfter {
			p.route.joinRefresh()
		}
	}
}

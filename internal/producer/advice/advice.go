// Package advice names the settings that cost a producer what pipelining gains. It goes by
// what records have waited for, since most settings do so only on some links and loads.
// It reads no clock and takes no lock.
package advice

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// A sample covers at least this long and this many responses, so that neither a start nor
// one burst decides it.
const (
	minSpan      = 2 * time.Second
	minResponses = 10
)

// Finding is a setting that has held up most of a sample's records.
type Finding struct {
	Setting, Reason string
	Seen            mono.Time
}

// Settings are those that a finding can name.
type Settings struct {
	Sarama           *sarama.Config
	Engine           *engine.Options
	MaxBufferedBytes int
	IdleTimeout      time.Duration
}

// Response is an answered Produce request, and what it found.
type Response struct {
	engine.Trip
	// Buffered counts the messages in the buffer if a sender has found that full since the
	// request was sent, and is otherwise 0.
	Buffered int
	// ImplicitTxn says that the broker offers transaction.version 2.
	ImplicitTxn bool
}

// Advisor keeps a producer's findings.
type Advisor struct {
	settings Settings
	sample   sample
	findings []Finding
}

type sample struct {
	began              mono.Time
	responses, records int
	travelling         time.Duration // summed over the records
	// delays has the sums of their waits.
	delays [engine.CauseFiveBatches + 1]engine.Delay
	// bufferFull counts the records that were on the link while the buffer was full, and
	// buffered is the most that it held then.
	bufferFull, buffered int
}

// New returns an advisor without findings.
func New(s Settings) *Advisor { return &Advisor{settings: s} }

// Findings returns the latest for each setting, in the order in which they were first made.
func (a *Advisor) Findings() []Finding { return slices.Clone(a.findings) }

// OnBatch takes the delay of one of r's batches. It precedes OnResponse.
func (a *Advisor) OnBatch(r Response, d engine.Delay) {
	if d.Cause >= engine.CauseAddPartitions && !r.OnLink {
		return
	}
	if d.Cause == engine.CauseAddPartitions && (!r.ImplicitTxn || a.settings.Sarama.Version.IsAtLeast(sarama.V4_0_0_0)) {
		return // No Version would save it.
	}
	sum := &a.sample.delays[d.Cause]
	sum.Records += d.Records
	sum.Wait += d.Wait * time.Duration(d.Records)
}

// OnResponse returns the findings about settings that had none before.
func (a *Advisor) OnResponse(r Response, now mono.Time) (fresh []Finding) {
	s := &a.sample
	s.began = cmp.Or(s.began, r.Sent)
	s.responses++
	s.records += r.Records
	s.travelling += now.Sub(r.Sent) * time.Duration(r.Records)
	if r.Buffered > 0 && r.OnLink {
		s.bufferFull, s.buffered = s.bufferFull+r.Records, max(s.buffered, r.Buffered)
	}
	if now.Sub(s.began) < minSpan || s.responses < minResponses {
		return nil
	}

	known, roundTrip := len(a.findings), round(s.travelling/time.Duration(s.records))
	for cause, sum := range s.delays {
		if 2*sum.Records > s.records {
			setting, what, remedy := a.settings.explain(engine.Cause(cause))
			a.note(Finding{setting, fmt.Sprintf("most records wait %v for %s, beside a round trip of %v; %s",
				round(sum.Wait/time.Duration(sum.Records)), what, roundTrip, remedy), now})
		}
	}
	// By Little's law. Were the buffer full of queued records or unread results, a larger one would not help.
	inFlight := float64(s.travelling) / float64(now.Sub(s.began))
	if 2*s.bufferFull > s.records && 2*inFlight > float64(s.buffered) {
		a.note(Finding{"MaxBufferedBytes", fmt.Sprintf("senders find no room in MaxBufferedBytes of %d, which holds less than the link "+
			"carries in a round trip of %v; raise it", a.settings.MaxBufferedBytes, roundTrip), now})
	}
	*s = sample{}
	return a.findings[known:]
}

func (a *Advisor) note(f Finding) {
	if i := slices.IndexFunc(a.findings, func(old Finding) bool { return old.Setting == f.Setting }); i >= 0 {
		a.findings[i] = f
	} else {
		a.findings = append(a.findings, f)
	}
}

func round(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }

// explain returns the setting behind a cause, what records wait for, and what to do about it.
func (s Settings) explain(cause engine.Cause) (setting, what, remedy string) {
	const shorter = "lower it, or leave Producer.Flush unset"
	switch opts := s.Engine; {
	case cause == engine.CauseLinger && opts.Linger.Time > 0:
		return of("Producer.Flush.Frequency", opts.Linger.Time, shorter)
	case cause == engine.CauseLinger && opts.Linger.Records > 0:
		return of("Producer.Flush.Messages", opts.Linger.Records, shorter)
	case cause == engine.CauseLinger:
		return of("Producer.Flush.Bytes", opts.Linger.Bytes, shorter)
	case cause == engine.CauseRequestRate:
		return of("MaxRequestRate", opts.MaxRequestRate, "raise it if the cluster allows")
	case cause == engine.CauseWindow:
		return of("MaxInFlight", opts.MaxInFlight, "raise it")
	case cause == engine.CauseRequestRecords:
		return of("Producer.Flush.MaxMessages", opts.MaxRequestRecords, "raise it, or MaxInFlight")
	case cause == engine.CauseRedial:
		return "IdleTimeout", fmt.Sprintf("a connection that IdleTimeout of %v has closed", s.IdleTimeout),
			"raise it as far as the broker and any load balancer allow"
	case cause == engine.CauseAddPartitions:
		return "Version", fmt.Sprintf("AddPartitionsToTxn under Version %v", s.Sarama.Version), "with Version 4.0 this cluster needs none"
	case cause == engine.CauseLowCost:
		return "Prefer", "the batch ahead under Prefer LowCost", "Balanced trades more requests for that wait"
	case cause == engine.CauseOneBatch:
		return "DisableSequencing", "the one batch in flight that DisableSequencing allows", "unset it if the cluster gives producer IDs"
	case !s.Sarama.Version.IsAtLeast(sarama.V2_3_0_0):
		return "Version", fmt.Sprintf("the five batches in flight that Version %v allows", s.Sarama.Version),
			"Version 2.3 and READ on the topic lift that limit"
	}
	return "DisableReadBack", "the five batches in flight that DisableReadBack allows", "unset it, and grant READ on the topic"
}

func of[T int | time.Duration](name string, value T, todo string) (setting, what, remedy string) {
	return name, fmt.Sprintf("%s of %v", name, value), todo
}

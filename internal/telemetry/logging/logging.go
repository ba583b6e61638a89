// Package logging writes a producer's log lines. It folds repeats, and keeps the
// user's handler off the goroutines that have something to say.
package logging

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

// Logger writes lines to a slog.Logger, or else with the prefix "saramapipe:" to sarama's
// two loggers, which like sarama it reads at each use. One that is not from [New] writes
// each line at once, on its caller's goroutine.
type Logger struct {
	// To, if set, gets all lines.
	To *slog.Logger

	queue *queue
}

// New returns a Logger that never blocks, so it may be used under a lock. to may be nil.
func New(to *slog.Logger) Logger {
	return Logger{To: to, queue: newQueue(Logger{To: to}.write)}
}

// AsSarama is for a line that sarama has too. Its loggers get each one at once, as they do from it.
func (l Logger) AsSarama() Logger {
	if l.To == nil {
		l.queue = nil
	}
	return l
}

// The keys of the attributes that tell one line from another with the same text.
const (
	keyBroker    = "broker"
	keyAddress   = "address"
	keyTopic     = "topic"
	keyPartition = "partition"
	keyError     = "error"
)

// Broker is the attribute for a broker's ID.
func Broker(id int32) slog.Attr { return slog.Int(keyBroker, int(id)) }

// Address is the attribute for a broker's host and port.
func Address(address string) slog.Attr { return slog.String(keyAddress, address) }

// KnownBroker is empty for a broker whose ID is not known.
func KnownBroker(id int32) []slog.Attr {
	if id < 0 {
		return nil
	}
	return []slog.Attr{Broker(id)}
}

// Topic is the attribute for a topic's name.
func Topic(name string) slog.Attr { return slog.String(keyTopic, name) }

// Partition is the attribute for a partition's number.
func Partition(index int32) slog.Attr { return slog.Int(keyPartition, int(index)) }

// Err is the attribute for a line's cause.
func Err(cause error) slog.Attr { return slog.Any(keyError, cause) }

// Cause is the attributes for a cause and for Kafka's code in it, as far as they exist.
func Cause(cause error) (attrs []slog.Attr) {
	if cause != nil {
		attrs = append(attrs, Err(cause))
	}
	var code sarama.KError
	if errors.As(cause, &code) {
		attrs = append(attrs, slog.Int("code", int(code)))
	}
	return attrs
}

// Request is the attribute for a kind of request.
func Request(name string) slog.Attr { return slog.String("request", name) }

// Log logs a constant text. Two lines are the same if they agree in that, and in their
// broker, address, topic, partition and cause.
func (l Logger) Log(level slog.Level, text string, attrs ...slog.Attr) {
	record := slog.NewRecord(time.Now(), level, text, 0)
	record.AddAttrs(attrs...)
	l.add(identify(text, attrs), record)
}

// Failure logs a constant text with its cause, as a warning.
func (l Logger) Failure(text string, cause error, attrs ...slog.Attr) {
	l.Log(slog.LevelWarn, text, append(attrs, Cause(cause)...)...)
}

// Printf logs a warning. Two lines are the same only if they read the same, so an error,
// whose text may hold a socket's port, belongs in [Logger.Failure].
func (l Logger) Printf(format string, args ...any) { l.logf(slog.LevelWarn, format, args...) }

// Debugf logs a routine event.
func (l Logger) Debugf(format string, args ...any) { l.logf(slog.LevelDebug, format, args...) }

func (l Logger) logf(level slog.Level, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	l.add(identity{kind{text: format}, subject{text}}, slog.NewRecord(time.Now(), level, text, 0))
}

func (l Logger) add(id identity, record slog.Record) {
	if l.queue == nil {
		l.write(record)
	} else {
		l.queue.add(id, record)
	}
}

// Flush logs the counts of the repeats so far. The channel is closed once all is written.
func (l Logger) Flush() <-chan struct{} {
	if l.queue == nil {
		return closed()
	}
	return l.queue.flush()
}

func (l Logger) write(record slog.Record) {
	panics.Handle(func() {
		switch ctx := context.Background(); {
		case l.To != nil:
			if l.To.Enabled(ctx, record.Level) {
				_ = l.To.Handler().Handle(ctx, record) // As in slog, there is nowhere to report it.
			}
		case record.Level < slog.LevelInfo:
			sarama.DebugLogger.Printf("%s", asText(record))
		default:
			sarama.Logger.Printf("%s", asText(record))
		}
	})
}

// asText returns a line with its attributes as key=value, quoted where need be.
func asText(record slog.Record) string {
	var line strings.Builder
	line.WriteString("saramapipe: " + record.Message)
	if record.NumAttrs() > 0 {
		line.WriteString(": ")
	}
	onlyOurs := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == slog.MessageKey {
			return slog.Attr{}
		}
		return a
	}
	_ = slog.NewTextHandler(&line, &slog.HandlerOptions{ReplaceAttr: onlyOurs}).Handle(context.Background(), record) // A Builder takes everything.
	return line.String()
}

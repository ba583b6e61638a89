// Package logging writes a producer's log lines.
package logging

import "github.com/IBM/sarama"

// Logger writes lines with the prefix "saramapipe:". The zero value writes to
// sarama's two loggers, and like sarama it reads those variables at each use.
type Logger struct {
	// Out, if set, gets the failures in place of sarama.Logger.
	Out sarama.StdLogger
}

// Printf logs a failure.
func (l Logger) Printf(format string, args ...any) {
	out := l.Out
	if out == nil {
		out = sarama.Logger
	}
	out.Printf("saramapipe: "+format+"\n", args...)
}

// Debugf logs a routine event.
func (Logger) Debugf(format string, args ...any) {
	sarama.DebugLogger.Printf("saramapipe: "+format+"\n", args...)
}

package logging_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/telemetry/logging"
)

// recorder keeps each line as its text and attributes, after calling before.
type recorder struct {
	slog.Handler
	before func()
	lines  chan string
}

func newRecorder() (*recorder, logging.Logger) {
	r := &recorder{Handler: slog.NewTextHandler(io.Discard, nil), before: func() {}, lines: make(chan string, 10_000)}
	return r, logging.New(slog.New(r))
}

func (r *recorder) Handle(_ context.Context, record slog.Record) error {
	r.before()
	line := record.Message
	for a := range record.Attrs {
		line += " " + a.String()
	}
	r.lines <- line
	return nil
}

func (r *recorder) take() (lines []string) {
	for synctest.Wait(); len(r.lines) > 0; {
		lines = append(lines, <-r.lines)
	}
	return lines
}

func TestRepeatsAreCountedUntilTheyStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, logger := newRecorder()
		fail := func(port int, cause error) {
			logger.Log(slog.LevelWarn, "lost", logging.Broker(1), logging.Err(fmt.Errorf("port %d: %w", port, cause)))
		}
		for port := range 5 {
			fail(port, io.EOF)
		}
		fail(9, io.ErrClosedPipe)
		logger.Debugf("below the handler's level")
		require.Equal(t, []string{"lost broker=1 error=port 0: EOF", "lost broker=1 error=port 9: " + io.ErrClosedPipe.Error()}, r.take())

		time.Sleep(10 * time.Second)
		require.Equal(t, []string{"lost broker=1 error=port 4: EOF repeats=4"}, r.take())
		fail(5, io.EOF)
		require.Empty(t, r.take())
		time.Sleep(time.Minute)
		require.Equal(t, []string{"lost broker=1 error=port 5: EOF repeats=1"}, r.take())

		fail(6, io.EOF)
		fail(7, io.EOF)
		<-logger.Flush()
		require.Equal(t, []string{"lost broker=1 error=port 6: EOF", "lost broker=1 error=port 7: EOF repeats=1"}, r.take())
	})
}

func TestJoinedErrorsAreFoldedByTheirLastCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, logger := newRecorder()
		for port := range 5 {
			logger.Log(slog.LevelWarn, "failed", logging.Err(errors.Join(io.ErrNoProgress, fmt.Errorf("port %d: %w", port, io.EOF))))
		}
		require.Len(t, r.take(), 1)
		<-logger.Flush()
	})
}

func TestAWideOutageNamesSomePartitionsAndHidesNoOtherCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, logger := newRecorder()
		for partition := range int32(5000) {
			logger.Log(slog.LevelWarn, "retrying", logging.Partition(partition), logging.Err(io.EOF))
		}
		logger.Log(slog.LevelWarn, "retrying", logging.Partition(7), logging.Err(errors.New("another")))
		<-logger.Flush()
		lines := r.take()
		require.Equal(t, []string{
			"retrying partition=9 error=EOF", "retrying partition=7 error=another", "retrying partition=4999 error=EOF similar=4990",
		}, lines[9:])
	})
}

func TestEndlessCausesTakeBoundedRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, logger := newRecorder()
		for i := range 10_000 {
			logger.Log(slog.LevelWarn, "failed", logging.Err(fmt.Errorf("cause %d", i)))
		}
		logger.Log(slog.LevelWarn, "throttled", logging.Broker(1))
		lines := r.take()
		require.Len(t, lines, 202)
		require.Equal(t, "throttled broker=1", lines[201], "a new text is not held back")
		<-logger.Flush()
		require.Equal(t, []string{"failed error=cause 9999 similar=9799"}, r.take())
	})
}

func TestAStuckHandlerCostsLinesAndHoldsUpNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, logger := newRecorder()
		stuck := make(chan struct{})
		r.before = func() { <-stuck }
		for i := range 1501 {
			logger.Printf("line %d", i)
			time.Sleep(time.Minute)
		}
		close(stuck)
		<-logger.Flush()
		require.Equal(t, []string{"line 1000", "the log is too slow, and lines were dropped lines=500"}, r.take()[1000:])
	})
}

func TestAHandlerMayLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, logger := newRecorder()
		r.before = func() { logger.Printf("again") }
		logger.Printf("first")
		require.Equal(t, []string{"first", "again"}, r.take())
		<-logger.Flush()
	})
}

func TestABrokersTextCannotForgeALine(t *testing.T) {
	var out strings.Builder
	before := sarama.Logger
	t.Cleanup(func() { sarama.Logger = before })
	sarama.Logger = log.New(&out, "", 0)
	logging.Logger{}.Log(slog.LevelWarn, "retrying", logging.Topic("a"), slog.String("broker_message", "x\nsaramapipe: %s"))
	require.Equal(t, `saramapipe: retrying: topic=a broker_message="x\nsaramapipe: %s"`+"\n", out.String())
}

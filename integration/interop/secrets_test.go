package interop_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// secret is part of every password in the suite, right or wrong, and
// tokenHeader starts every token.
const (
	secret        = "Xq7-hush"
	password      = secret + "-right"
	wrongPassword = secret + "-wrong"
	tokenHeader   = "eyJhbGciOiJub25lIn0" // {"alg":"none"}
)

// revealsSecret also knows the ways in which fmt prints bytes.
func revealsSecret(text string) bool {
	for _, s := range []string{secret, tokenHeader} {
		for _, form := range []string{s, hex.EncodeToString([]byte(s)), strings.Trim(fmt.Sprintf("%d", []byte(s)), "[]")} {
			if strings.Contains(text, form) {
				return true
			}
		}
	}
	return false
}

func assertDiscreet(t *testing.T, err error) {
	t.Helper()
	text := fmt.Sprintf("%v %+v %#v", err, err, err)
	assert.False(t, revealsSecret(text), "an error holds a credential: %s", text)
}

// logWatch reads all that any test makes sarama's two loggers say.
type logWatch struct {
	mu    sync.Mutex
	lines []string
}

func (w *logWatch) logger() *log.Logger { return log.New(w, "", 0) }

func (w *logWatch) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, string(line))
	return len(line), nil
}

func (w *logWatch) matching(match func(string) bool) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var found []string
	for _, line := range w.lines {
		if match(line) {
			found = append(found, line)
		}
	}
	return found
}

func (w *logWatch) check() error {
	if leaked := w.matching(revealsSecret); len(leaked) > 0 {
		return errors.New("a credential was logged: " + leaked[0])
	}
	return nil
}

func TestLogWatchFindsSecrets(t *testing.T) {
	for _, format := range []string{"%s", "%v", "%x"} {
		var watch logWatch
		watch.logger().Printf(format, []byte(user))
		require.NoError(t, watch.check())
		watch.logger().Printf(format, []byte("\x00"+user+"\x00"+password))
		require.Error(t, watch.check(), format)
	}
}

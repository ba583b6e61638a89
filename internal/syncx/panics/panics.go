// Package panics treats a panic in the user's code as sarama does.
package panics

import (
	"errors"
	"fmt"

	"github.com/IBM/sarama"
)

// ErrPanicked is matched by the errors of [AsError], whose text it is a part of.
var ErrPanicked = errors.New("panicked")

// Handle runs f. A panic goes to sarama.PanicHandler if there is one, and
// otherwise takes its course.
func Handle(f func()) {
	defer func() {
		if handler := sarama.PanicHandler; handler != nil {
			if r := recover(); r != nil {
				handler(r)
			}
		}
	}()
	f()
}

// AsError must be deferred. It turns a panic into *err, so that the message at hand
// still gets its result. source names the code that was running.
func AsError(source string, err *error) {
	if r := recover(); r != nil {
		*err = Recovered(source, r)
	}
}

// Recovered is [AsError] for a caller that has recovered r itself.
func Recovered(source string, r any) error {
	if handler := sarama.PanicHandler; handler != nil {
		handler(r)
	}
	return fmt.Errorf("saramapipe: %s %w: %v", source, ErrPanicked, r)
}

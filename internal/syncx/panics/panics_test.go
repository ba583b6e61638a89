package panics_test

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/internal/syncx/panics"
)

func TestAPanicTakesItsCourseUnlessThereIsAHandler(t *testing.T) {
	fail := func() { panic("oops") }
	asError := func() (err error) {
		defer panics.AsError("an Encoder", &err)
		fail()
		return nil
	}
	require.PanicsWithValue(t, "oops", func() { panics.Handle(fail) })
	require.EqualError(t, asError(), "saramapipe: an Encoder panicked: oops")

	var handled []any
	sarama.PanicHandler = func(r any) { handled = append(handled, r) }
	t.Cleanup(func() { sarama.PanicHandler = nil })
	panics.Handle(fail)
	require.Error(t, asError())
	require.Equal(t, []any{"oops", "oops"}, handled)
}

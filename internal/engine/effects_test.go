package engine_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/saramapipe/saramapipe/internal/engine"
	"github.com/saramapipe/saramapipe/internal/testkit/timeline"
)

func TestEveryFieldCountsAsAnEffect(t *testing.T) {
	assert.True(t, new(engine.Effects[string]).IsEmpty())
	for _, field := range reflect.VisibleFields(reflect.TypeFor[engine.Effects[string]]()) {
		var fx engine.Effects[string]
		switch value := reflect.ValueOf(&fx).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		default:
			value.Set(reflect.ValueOf(timeline.Start))
		}
		assert.False(t, fx.IsEmpty(), field.Name)
	}
}

package saramapipe

import (
	"log/slog"
	"reflect"
	"strings"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/logging"
)

// handsToSarama reports whether the sarama-style constructors return sarama's
// own producer, and logs what is lost by that. conf may be nil.
func (c Config) handsToSarama(conf *sarama.Config) bool {
	if c.Enable && (conf == nil || canPipeline(conf)) {
		return false
	}
	log := logging.Logger{To: c.Logger}
	if c.Enable {
		log.Printf("Version %v is below 0.11, so sarama's own producer is used, without pipelining", conf.Version)
	}
	if names := c.pipelineSettings(); len(names) > 0 {
		text := "sarama's own producer is used, so these settings have no effect"
		if c.DeliveryTimeout > 0 {
			text += ", and only Producer.Retry bounds how long a message may take"
		}
		log.Log(slog.LevelWarn, text, slog.String("settings", strings.Join(names, ",")))
	}
	return true
}

// pipelineSettings names the fields that are set, of those that only a pipelined producer reads.
func (c Config) pipelineSettings() (names []string) {
	c.Enable, c.Logger = false, nil
	for field, value := range reflect.ValueOf(c).Fields() {
		if !value.IsZero() {
			names = append(names, field.Name)
		}
	}
	return names
}

package saramapipe_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

// Programs keep these constructors in variables, so the types must be sarama's exactly.
var (
	_ = []func([]string, *sarama.Config) (sarama.AsyncProducer, error){sarama.NewAsyncProducer, saramapipe.Config{}.NewAsyncProducer}
	_ = []func([]string, *sarama.Config) (sarama.SyncProducer, error){sarama.NewSyncProducer, saramapipe.Config{}.NewSyncProducer}
	_ = []func(sarama.Client) (sarama.AsyncProducer, error){sarama.NewAsyncProducerFromClient, saramapipe.Config{}.NewAsyncProducerFromClient}
	_ = []func(sarama.Client) (sarama.SyncProducer, error){sarama.NewSyncProducerFromClient, saramapipe.Config{}.NewSyncProducerFromClient}
)

func (f *fixture) requireRefusal(want string) {
	f.Helper()
	p, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
	require.Nil(f, p)
	require.ErrorContains(f, err, want)
	require.ErrorAs(f, err, new(sarama.ConfigurationError))
	require.Zero(f, f.broker.Connections())
}

func TestEveryNegativeSettingIsRefusedByName(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[saramapipe.Config]()) {
		if field.Type.Kind() == reflect.Bool || field.Type.Kind() == reflect.Pointer {
			continue
		}
		t.Run(field.Name, func(t *testing.T) {
			f := newFixture(t)
			reflect.ValueOf(&f.pipe).Elem().FieldByIndex(field.Index).SetInt(-1)
			f.requireRefusal(": " + field.Name + " must")
		})
	}
}

func TestEveryDurationWithoutAUnitIsRefusedByName(t *testing.T) {
	durations := 0
	for _, field := range reflect.VisibleFields(reflect.TypeFor[saramapipe.Config]()) {
		if field.Type != reflect.TypeFor[time.Duration]() {
			continue
		}
		durations++
		f := newFixture(t)
		value := reflect.ValueOf(&f.pipe).Elem().FieldByIndex(field.Index)
		for _, bare := range []int64{45, 45_000, 999_999} {
			value.SetInt(bare)
			f.requireRefusal(": " + field.Name + " must be at least 1ms")
		}
		value.SetInt(int64(time.Millisecond))
		require.NoError(t, f.pipe.Validate())
	}
	require.Positive(t, durations)
}

func TestContradictorySettingsAreRefusedByName(t *testing.T) {
	for want, spoil := range map[string]func(*fixture){
		"MaxPartitionBytes (2) must not exceed MaxBufferedBytes (1)": func(f *fixture) {
			f.pipe.MaxPartitionBytes, f.pipe.MaxBufferedBytes = 2, 1
		},
		"must not exceed MaxReconnectBackoff": func(f *fixture) {
			f.pipe.ReconnectBackoff, f.pipe.MaxReconnectBackoff = time.Minute, time.Second
		},
		"MaxInFlight must be at most":       func(f *fixture) { f.pipe.MaxInFlight = 1 << 30 },
		"Connections must be at most":       func(f *fixture) { f.pipe.Connections = 1 << 30 },
		"DisableSequencing contradicts":     func(f *fixture) { f.pipe.DisableSequencing = true; f.idempotent() },
		"contradicts Producer.Idempotent":   func(f *fixture) { f.pipe.Ordering = saramapipe.Relaxed; f.idempotent() },
		"Producer.Compression":              func(f *fixture) { f.conf.Producer.Compression = 9 },
		"needs a Net.Proxy.Dialer":          func(f *fixture) { f.conf.Net.Proxy.Dialer = nil },
		"Producer.Return.Successes must be": func(f *fixture) { f.conf.Producer.Return.Successes = false },
		"Producer.Return.Errors must be":    func(f *fixture) { f.conf.Producer.Return.Errors = false },
		"Producer.Retry.Max must be":        func(f *fixture) { f.conf.Producer.Retry.Max = -1 },
		"Net.ReadTimeout must be at least":  func(f *fixture) { f.conf.Net.ReadTimeout = 30 },
		"Net.ReadTimeout must be":           func(f *fixture) { f.conf.Net.ReadTimeout = 0 },

		"Gapless ordering needs Producer.RequiredAcks":         func(f *fixture) { f.pipe.Ordering = saramapipe.Gapless },
		"Gapless ordering needs Enable":                        func(f *fixture) { f.gapless(); f.pipe.Enable = false },
		"a Version of at least 0.11, since":                    func(f *fixture) { f.gapless(); f.conf.Version = sarama.V0_10_2_0 },
		"Gapless ordering contradicts Producer.Transaction.ID": func(f *fixture) { f.gapless(); f.idempotent(); f.conf.Producer.Transaction.ID = "relay" },
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			spoil(f)
			f.requireRefusal(want)
		})
	}
}

func TestSaramasOwnProducerIsUsedWhenOffOrTooOld(t *testing.T) {
	for name, c := range map[string]struct {
		pipe      saramapipe.Config
		version   sarama.KafkaVersion
		pipelined bool
	}{
		"off, with nonsense beside it": {saramapipe.Config{MaxInFlight: -1}, sarama.V2_8_0_0, false},
		"0.10":                         {saramapipe.Config{Enable: true}, sarama.V0_10_2_0, false},
		"0.11":                         {saramapipe.Config{Enable: true}, sarama.V0_11_0_0, true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.pipe, f.conf.Version = c.pipe, c.version
				_, async := f.asyncProducer().(saramapipe.Pipelined)
				_, sync := f.syncProducer().(saramapipe.Pipelined)
				require.Equal(f, c.pipelined, async)
				require.Equal(f, c.pipelined, sync)
			})
		})
	}
}

func TestTheCoreProducerRefusesAVersionWithoutSequences(t *testing.T) {
	f := newFixture(t)
	f.conf.Version = sarama.V0_10_2_0
	_, err := f.pipe.NewProducer(f.addrs(), f.conf)
	require.ErrorContains(t, err, "Version must be at least 0.11")
}

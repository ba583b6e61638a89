package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

// preferences are by their names in Go.
var preferences = map[string]saramapipe.Preference{
	"Balanced": saramapipe.Balanced, "LowLatency": saramapipe.LowLatency, "LowCost": saramapipe.LowCost,
}

// parsePreferences returns the Go names in a list such as "balanced,low-cost".
func parsePreferences(list string) (names []string, err error) {
	for entry := range strings.SplitSeq(list, ",") {
		var wanted saramapipe.Preference
		if entry = strings.TrimSpace(entry); entry == "" || wanted.UnmarshalText([]byte(entry)) != nil {
			return nil, errors.New("--prefer takes Balanced, LowLatency and LowCost, separated by commas")
		}
		for name, preference := range preferences {
			if preference == wanted && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// setups lists what to measure. The first two are those of the verdict.
func setups(prefer []string, sticky, lingers bool) []report.Setup {
	all := []report.Setup{{Name: report.Sarama}}
	for _, name := range prefer {
		all = append(all, report.Setup{Name: report.Saramapipe, Prefer: name})
	}
	if sticky { // It can help sarama too, which must not pass for a gain from pipelining.
		all = append(all, report.Setup{Name: report.Sarama, Sticky: true}, report.Setup{Name: report.Saramapipe, Prefer: prefer[0], Sticky: true})
	}
	if lingers {
		all = append(all, report.Setup{Name: report.Sarama, NoLinger: true}, report.Setup{Name: report.Saramapipe, Prefer: prefer[0], NoLinger: true})
	}
	return all
}

func pipeConfig(setup report.Setup, t report.Tuning) saramapipe.Config {
	return saramapipe.Config{
		Enable: setup.Name == report.Saramapipe, Prefer: preferences[setup.Prefer],
		MaxInFlight: t.MaxInFlight, Connections: t.Connections, MaxBufferedBytes: t.MaxBufferedBytes, MaxRequestRate: t.MaxRequestRate,
		EarlyUploads: t.EarlyUploads,
	}
}

// contender is a producer to measure.
type contender struct {
	report.Setup
	newProducer experiment.Constructor
}

func newContender(setup report.Setup, tuning report.Tuning, sending report.Sending) contender {
	return contender{setup, func(brokers []string, cfg *sarama.Config) (experiment.Producer, error) {
		if setup.Sticky {
			cfg.Producer.Partitioner = saramapipe.NewStickyPartitioner
		}
		if setup.NoLinger {
			cfg.Producer.Flush.Frequency = 0
		}
		newAsync, newSync := sarama.NewAsyncProducer, sarama.NewSyncProducer
		if pipe := pipeConfig(setup, tuning); pipe.Enable {
			newAsync, newSync = pipe.NewAsyncProducer, pipe.NewSyncProducer
		}
		if sending.Callers == 0 {
			return newAsync(brokers, cfg)
		}
		producer, err := newSync(brokers, cfg)
		if err != nil {
			return nil, err
		}
		return experiment.NewCallers(producer, sending.Callers, sending.Batch), nil
	}}
}

// asPipelined returns nil for sarama's producers.
func asPipelined(producer experiment.Producer) (pipelined saramapipe.Pipelined) {
	if callers, ok := producer.(*experiment.Callers); ok {
		pipelined, _ = callers.Unwrap().(saramapipe.Pipelined)
	} else {
		pipelined, _ = producer.(saramapipe.Pipelined)
	}
	return pipelined
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/internal/load"
)

type contender struct {
	name        string
	newProducer load.Constructor
}

var pipelined = contender{"saramapipe", saramapipe.Config{Enable: true}.NewAsyncProducer}

// saramaSettings tries what could shorten sarama's wait: more open requests, and
// a flush interval that spreads them over the round trip. At 14 ms its default
// five requests just cover it.
var saramaSettings = []contender{
	tunedSarama("default"),
	tunedSarama("idempotent", idempotent, openRequests(1)),
	tunedSarama("flush 1 ms", flushEvery(time.Millisecond)),
	tunedSarama("flush 5 ms", flushEvery(5*time.Millisecond)),
	tunedSarama("flush 14 ms", flushEvery(14*time.Millisecond)),
	tunedSarama("32 open", openRequests(32)),
	tunedSarama("32 open, flush 1 ms", openRequests(32), flushEvery(time.Millisecond)),
	tunedSarama("32 open, flush 5 ms", openRequests(32), flushEvery(5*time.Millisecond)),
}

type tuning func(*sarama.Config)

func idempotent(cfg *sarama.Config) { cfg.Producer.Idempotent = true }

func openRequests(limit int) tuning {
	return func(cfg *sarama.Config) { cfg.Net.MaxOpenRequests = limit }
}

func flushEvery(interval time.Duration) tuning {
	return func(cfg *sarama.Config) { cfg.Producer.Flush.Frequency = interval }
}

func tunedSarama(name string, tunings ...tuning) contender {
	return contender{"sarama, " + name, func(brokers []string, cfg *sarama.Config) (sarama.AsyncProducer, error) {
		for _, tune := range tunings {
			tune(cfg)
		}
		return sarama.NewAsyncProducer(brokers, cfg)
	}}
}

// run fails unless every record succeeded and the log passed its audit.
func (c contender) run(ctx context.Context, trial load.Trial) (load.Outcome, error) {
	outcome, err := trial.Run(ctx, c.newProducer)
	if err = cmp.Or(err, outcome.Err()); err != nil {
		return load.Outcome{}, fmt.Errorf("%s: %w", c.name, err)
	}
	return outcome, nil
}

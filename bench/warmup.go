package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

const (
	// A broker is warm once its JIT compiler takes less than this share of a core.
	// Before that, the compiler shows in every client's p99 and broker CPU.
	warmCompilerShare = 0.1
	warmUpTurn        = 2 * time.Second
	// longestWarmUp is a multiple of the estimate.
	longestWarmUp = 2
)

type warmUpLoad struct {
	client plan.Client
	codec  job.Codec
}

// warmUpLoads has each client that sends many requests, as they use different
// protocol versions, and each codec of the upcoming rows.
func warmUpLoads(broker plan.Broker, upcoming []plan.Row) []warmUpLoad {
	loads := []warmUpLoad{{client: plan.FranzEager}, {client: plan.Sarama}, {client: plan.Ours}}
	for _, row := range upcoming {
		if next := (warmUpLoad{plan.Sarama, row.Load.Codec}); row.Broker == broker && !slices.Contains(loads, next) {
			loads = append(loads, next)
		}
	}
	return loads
}

// warmKafka repeats those loads until the brokers are warm. Where their compilers'
// time is unknown, or a length was asked for, it goes by the clock.
func (l *lab) warmKafka(ctx context.Context, upcoming []plan.Row) (err error) {
	loads, length := warmUpLoads(l.kafka.serves, upcoming), l.warmUpOf(l.kafka.serves)
	row := plan.Row{
		Path:   plan.Direct, // The compiler counts requests.
		Load:   job.Load{Partitions: 12, Size: 200, Rate: 5000},
		Phases: []plan.Phase{{Length: min(max(length/time.Duration(len(loads)), 10*time.Millisecond), warmUpTurn)}},
	}
	topic := l.newTopic(row)
	defer func() { err = errors.Join(err, topic.drop(ctx)) }()
	fmt.Fprintln(os.Stderr, "  warming Kafka for about", length)
	for start := time.Now(); ; {
		began := time.Now()
		before, errBefore := l.kafka.CompilerTime()
		if err := l.sendWarmUp(ctx, row, topic, loads); err != nil {
			return fmt.Errorf("warm Kafka: %w", err)
		}
		after, errAfter := l.kafka.CompilerTime()
		share, spent := float64(after-before)/float64(time.Since(began)), time.Since(start)
		switch {
		case l.brokerWarmUp != 0 || cmp.Or(errBefore, errAfter) != nil:
			if spent >= length {
				return nil
			}
		case share < warmCompilerShare || spent >= longestWarmUp*length:
			fmt.Fprintf(os.Stderr, "  after %v, its compiler takes %.0f%% of a core\n", spent.Round(time.Second), 100*share)
			return nil
		}
	}
}

func (l *lab) sendWarmUp(ctx context.Context, row plan.Row, topic topic, loads []warmUpLoad) error {
	for _, load := range loads {
		if row.Load.Codec, row.Load.Content = load.codec, job.Noise; load.codec != "" {
			row.Load.Content = job.KeyedJSON
		}
		outcome, err := l.runOnce(ctx, row, load.client, topic)
		if err != nil {
			return err
		}
		if outcome.Error != "" {
			fmt.Fprintf(os.Stderr, "  %s %s\n", load.client.Name, summary(outcome))
		}
	}
	return nil
}

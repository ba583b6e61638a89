package saramapipe_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

// The faults begin with the constructor, so they meet the start, lookups, bursts and commits.
func TestALightLoadOutlastsMixedFaultsUnderMixedSettings(t *testing.T) {
	const messages = 150
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				random := rand.New(rand.NewPCG(seed, 1))
				partitions := f.mixSettings(random)
				g := f.behindGateway(pick(random, 0, 0, 300*time.Millisecond, 2*time.Second))
				var background sync.WaitGroup
				defer background.Wait()
				background.Go(func() {
					random := rand.New(rand.NewPCG(seed, 2))
					for range 10 {
						time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
						g.misbehave(random)
					}
				})

				p, err := f.pipe.NewAsyncProducer(f.addrs(), f.conf)
				require.NoError(f, err)
				defer p.AsyncClose()
				succeeded, failed := map[int]bool{}, map[int]error{}
				background.Go(func() {
					for msg := range p.Successes() {
						succeeded[msg.Metadata.(int)] = true
					}
				})
				background.Go(func() {
					for failure := range p.Errors() {
						failed[failure.Msg.Metadata.(int)] = failure.Err
					}
				})
				f.sendInBursts(p, random, messages, partitions)
				limit := pick(random, 0, gatewayRoundTrip, time.Hour)
				ctx, cancel := context.WithTimeout(f.Context(), limit)
				defer cancel()
				err = p.(saramapipe.Pipelined).Shutdown(ctx)
				background.Wait()

				if limit == time.Hour {
					assert.NoError(f, err)
					assert.Empty(f, failed)
				}
				assert.Equal(f, messages, len(succeeded)+len(failed))
				written := f.written(partitions)
				for n := range succeeded {
					assert.Contains(f, written, n)
				}
				for _, err := range failed {
					assert.ErrorIs(f, err, sarama.ErrShuttingDown)
				}
			})
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (f *fixture) mixSettings(random *rand.Rand) (partitions int) {
	const retries = 100
	partitions = 1 + random.IntN(5)
	f.broker.SetPartitions(topic, partitions)
	f.conf.Producer.Retry.Max, f.conf.Metadata.Retry.Max, f.conf.Producer.Transaction.Retry.Max = retries, retries, retries
	f.conf.Producer.Flush.Frequency = pick(random, 0, 0, 20*time.Millisecond)
	f.conf.Metadata.Full = pick(random, false, true)
	f.pipe.Connections, f.pipe.MaxInFlight, f.pipe.MaxRequestRate = random.IntN(4), random.IntN(3), pick(random, 0, 0, 5)
	f.pipe.Prefer = pick(random, saramapipe.Balanced, saramapipe.LowLatency, saramapipe.LowCost)
	f.pipe.IdleTimeout = pick(random, 0, 30*time.Millisecond, time.Second)
	switch random.IntN(3) {
	case 0:
		f.idempotent()
	case 1:
		f.idempotent()
		// The coordinator needs the first connection, and the gateway may allow only two.
		f.conf.Producer.Transaction.ID, f.pipe.Connections = "id", min(f.pipe.Connections, 2)
	}
	return partitions
}

// sendInBursts leaves the last transaction open, if there are any.
func (f *fixture) sendInBursts(p sarama.AsyncProducer, random *rand.Rand, messages, partitions int) {
	if p.IsTransactional() {
		require.NoError(f, p.BeginTxn())
	}
	for n := range messages {
		if p.IsTransactional() && random.IntN(12) == 0 {
			require.NoError(f, p.CommitTxn())
			require.Len(f, f.written(partitions), n)
			require.NoError(f, p.BeginTxn())
		}
		msg := numbered(n)
		if msg.Metadata = n; random.IntN(20) == 0 {
			msg.Key = bulkPadding[:random.IntN(12_000)]
		}
		p.Input() <- msg
		if random.IntN(8) == 0 {
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		}
	}
}

// written returns the numbers in the log. Under Idempotent, each partition's must rise.
func (f *fixture) written(partitions int) map[int]bool {
	numbers := map[int]bool{}
	for partition := range int32(partitions) {
		last := -1
		for _, msg := range f.broker.Messages(topic, partition) {
			n, err := strconv.Atoi(string(msg.Value))
			require.NoError(f, err)
			if f.conf.Producer.Idempotent {
				require.Greater(f, n, last)
			}
			last, numbers[n] = n, true
		}
	}
	return numbers
}

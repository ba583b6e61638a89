package saramapipe_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

func TestGoingBackLogsOnceWhichSettingsAreLost(t *testing.T) {
	const lost = "WARN sarama's own producer is used, so these settings have no effect"
	for name, c := range map[string]struct {
		pipe saramapipe.Config
		want []string
	}{
		"none set": {},
		"enabled":  {pipe: saramapipe.Config{Enable: true, MaxInFlight: 3}},
		"two set":  {saramapipe.Config{MaxInFlight: 3, Hooks: &saramapipe.Hooks{}}, []string{lost + " settings=MaxInFlight,Hooks"}},
		"a timeout": {
			saramapipe.Config{DeliveryTimeout: time.Second},
			[]string{lost + ", and only Producer.Retry bounds how long a message may take settings=DeliveryTimeout"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.pipe = c.pipe
				log := f.watchLog()
				p, err := f.pipe.NewSyncProducer(f.addrs(), f.conf)
				require.NoError(f, err)
				require.NoError(f, p.Close())
				assert.Equal(f, c.want, log.take())

				async, err := f.pipe.NewAsyncProducerFromClient(f.client())
				require.NoError(f, err)
				require.NoError(f, async.Close())
				assert.Equal(f, c.want, log.take())
			})
		})
	}
}

// The settings are those of Example_failover, which the manual shows.
func TestTheAdviceOnRetriesHoldsWithEnableOnAndOff(t *testing.T) {
	for _, enable := range []bool{true, false} {
		for outage, want := range map[time.Duration]error{20 * time.Second: nil, time.Hour: sarama.ErrNotEnoughReplicas} {
			t.Run(fmt.Sprint(enable, outage), func(t *testing.T) {
				inBubble(t, func(f *fixture) {
					f.conf.Producer.Retry.Max, f.conf.Producer.Retry.Backoff = 60, 500*time.Millisecond
					f.pipe = saramapipe.Config{Enable: enable, DeliveryTimeout: 45 * time.Second}
					began := time.Now()
					f.on(kmsg.Produce, func(int) (reply mocks.Reply) {
						if time.Since(began) < outage {
							reply.Err = sarama.ErrNotEnoughReplicas
						}
						return reply
					})
					p, err := f.pipe.NewAsyncProducer(f.addrs(), f.conf)
					require.NoError(f, err)
					p.Input() <- numbered(0)
					select {
					case <-p.Successes():
					case failure := <-p.Errors():
						err = failure.Err
					}
					assert.Equal(f, want, err)
					assert.InDelta(f, min(outage, 30*time.Second), time.Since(began), float64(2*time.Second))
					require.NoError(f, p.Close())
				})
			})
		}
	}
}

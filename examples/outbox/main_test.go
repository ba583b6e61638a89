package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/mocks"
)

// The first meter starts a goroutine for good, which must not be in a bubble.
func init() { metrics.NewMeter().Stop() }

const rows = 2*pageRows + 50

type relay struct {
	*testing.T
	broker *mocks.Broker
	outbox table
}

func newRelay(t *testing.T) relay {
	t.Helper()
	r := relay{t, mocks.NewBroker(), table(t.TempDir())}
	t.Cleanup(r.broker.Close)
	r.broker.SetPartitions("orders", 1)
	for i := range rows {
		r.write(i, fmt.Sprint(i))
	}
	return r
}

func (r relay) write(i int, value string) {
	require.NoError(r, os.WriteFile(r.outbox.path(fmt.Sprintf("%04d", i)), []byte("key\n"+value), 0o600))
}

// run gives the relay a minute, and small batches so that several are in flight.
func (r relay) run() error {
	conf := sarama.NewConfig()
	conf.Producer.Flush.MaxMessages = 10
	r.broker.Configure(conf)
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	return run(ctx, []string{r.broker.Addr()}, conf, "orders", r.outbox)
}

// requireRelayed checks that the log has the first n rows in order, and the outbox the others.
func (r relay) requireRelayed(n int) {
	r.Helper()
	log := r.broker.Messages("orders", 0)
	require.Len(r, log, n)
	for i, msg := range log {
		require.Equal(r, fmt.Sprint(i), string(msg.Value))
	}
	left, err := r.outbox.oldest(rows)
	require.NoError(r, err)
	require.Len(r, left, rows-n)
}

func TestRowsStayInOrderThroughFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, requests := newRelay(t), 0
		r.broker.Script(func(request kmsg.Request) mocks.Reply {
			reply := mocks.Reply{Delay: 70 * time.Millisecond}
			if request.Key() == kmsg.Produce.Int16() {
				if requests++; requests%17 == 0 {
					reply.Err = sarama.ErrTopicAuthorizationFailed
				}
			}
			return reply
		})
		require.NoError(t, r.run())
		r.requireRelayed(rows)
	})
}

func TestARowThatIsTooLargeEndsTheRelayUntilItIsMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t)
		r.write(49, strings.Repeat("x", 2<<20))
		require.ErrorContains(t, r.run(), "row 0049 cannot be written")
		r.requireRelayed(49)

		r.write(49, "49")
		require.NoError(t, r.run())
		r.requireRelayed(rows)
	})
}

func TestAMissingDirectoryIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t)
		r.outbox += "/missing"
		require.ErrorContains(t, r.run(), "missing")
	})
}

package saramapipe_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/mocks"
)

// adviceCase is a program on a cluster. Unless it says otherwise, that is 200 records a
// second for ten seconds, at 70 ms from a quick broker with transaction.version 2.
type adviceCase struct {
	name, want string // no setting, or one
	set        func(*sarama.Config, *saramapipe.Config)
	run        func(*fixture, *saramapipe.Producer)
	link       time.Duration
	service    time.Duration
	firstTxn   bool
}

func paced(records int, gap time.Duration) func(*fixture, *saramapipe.Producer) {
	return func(f *fixture, p *saramapipe.Producer) {
		for n := range records {
			require.NoError(f, p.Produce(f.Context(), numbered(n), nil))
			time.Sleep(gap)
		}
	}
}

func oneCaller(f *fixture, p *saramapipe.Producer) {
	for n := range 100 {
		require.NoError(f, <-f.send(p, numbered(n)))
	}
}

func slowCallbacks(f *fixture, p *saramapipe.Producer) {
	for n := range 1000 {
		require.NoError(f, p.Produce(f.Context(), numbered(n), func(*sarama.ProducerMessage, error) { time.Sleep(20 * time.Millisecond) }))
	}
}

func transactions(count, records int, gap time.Duration) func(*fixture, *saramapipe.Producer) {
	return func(f *fixture, p *saramapipe.Producer) {
		for range count {
			require.NoError(f, p.BeginTxn(f.Context()))
			paced(records, gap)(f, p)
			require.NoError(f, p.CommitTxn(f.Context()))
		}
	}
}

func adviceCases() []adviceCase {
	type (
		conf = *sarama.Config
		pipe = *saramapipe.Config
	)
	const ms = time.Millisecond
	flood, shortTxns := paced(3000, 0), transactions(30, 10, ms)
	smallBatches := func(c conf, _ pipe) { c.Producer.MaxMessageBytes = 300 }
	unnumbered := func(_ conf, p pipe) { p.DisableSequencing = true }
	oneRequest := func(_ conf, p pipe) { p.MaxInFlight = 1 }
	linger := func(d time.Duration) func(conf, pipe) { return func(c conf, _ pipe) { c.Producer.Flush.Frequency = d } }
	buffer := func(bytes int) func(conf, pipe) { return func(_ conf, p pipe) { p.MaxBufferedBytes = bytes } }
	txnAt := func(version sarama.KafkaVersion) func(conf, pipe) {
		return func(c conf, _ pipe) {
			c.Producer.Idempotent, c.Producer.RequiredAcks, c.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
			c.Version, c.Producer.Transaction.ID = version, "id"
		}
	}
	return []adviceCase{
		{name: "defaults"},
		{name: "defaults, flooded", run: flood, set: smallBatches, service: 100 * ms},
		{name: "defaults with a codec", set: func(c conf, _ pipe) { c.Producer.Compression = sarama.CompressionSnappy }},

		{name: "a long linger", want: "Producer.Flush.Frequency", set: linger(100 * ms)},
		{name: "a long linger, one caller", want: "Producer.Flush.Frequency", set: linger(100 * ms), run: oneCaller},
		{name: "a long linger, nearby", want: "Producer.Flush.Frequency", set: linger(100 * ms), link: ms / 5},
		{name: "a short linger", set: linger(5 * ms)},
		{name: "a long linger that a count ends", set: func(c conf, _ pipe) { c.Producer.Flush.Frequency, c.Producer.Flush.Messages = time.Second, 2 }},
		{name: "a large count", want: "Producer.Flush.Messages", set: func(c conf, _ pipe) { c.Producer.Flush.Messages = 40 }},
		{name: "many bytes", want: "Producer.Flush.Bytes", set: func(c conf, _ pipe) { c.Producer.Flush.Bytes = 2000 }},

		{name: "one request", want: "MaxInFlight", set: oneRequest},
		{name: "two requests", want: "MaxInFlight", set: func(_ conf, p pipe) { p.MaxInFlight = 2 }},
		{name: "eight requests", set: func(_ conf, p pipe) { p.MaxInFlight = 8 }},
		{name: "one request, one caller", set: oneRequest, run: oneCaller},
		{name: "one request, slow broker", set: oneRequest, link: ms, service: 70 * ms},
		{name: "a record a request", want: "Producer.Flush.MaxMessages", run: flood,
			set: func(c conf, p pipe) {
				c.Producer.Flush.MaxMessages, p.Ordering, p.Connections = 1, saramapipe.Relaxed, 1
			}},

		{name: "no sequences", want: "DisableSequencing", set: unnumbered},
		{name: "no sequences, sparse", set: unnumbered, run: paced(50, 200*ms)},
		{name: "no sequences, slow broker", set: unnumbered, link: ms, service: 70 * ms},
		{name: "no sequences, relaxed", set: func(_ conf, p pipe) { p.DisableSequencing, p.Ordering = true, saramapipe.Relaxed }},

		{name: "no reading", set: func(_ conf, p pipe) { p.DisableReadBack = true }},
		{name: "no reading, flooded", want: "DisableReadBack", run: flood, set: func(c conf, p pipe) { smallBatches(c, p); p.DisableReadBack = true }},
		{name: "too old to read, flooded", want: "Version", run: flood, set: func(c conf, p pipe) { smallBatches(c, p); c.Version = sarama.V2_1_0_0 }},

		{name: "few requests", want: "MaxRequestRate", set: func(_ conf, p pipe) { p.MaxRequestRate = 10 }},
		{name: "enough requests", set: func(_ conf, p pipe) { p.MaxRequestRate = 200 }},
		{name: "low cost", want: "Prefer", set: func(_ conf, p pipe) { p.Prefer = saramapipe.LowCost }},
		{name: "low cost, one caller", set: func(_ conf, p pipe) { p.Prefer = saramapipe.LowCost }, run: oneCaller},

		{name: "a tiny buffer", want: "MaxBufferedBytes", set: buffer(2000)},
		{name: "a small buffer that is enough", set: buffer(20_000)},
		{name: "a buffer full of results", set: buffer(20_000), run: slowCallbacks},

		{name: "a short idle time", want: "IdleTimeout", set: func(_ conf, p pipe) { p.IdleTimeout = time.Second }, run: paced(30, 2*time.Second)},
		{name: "a short idle time, busy", set: func(_ conf, p pipe) { p.IdleTimeout = time.Second }},

		{name: "transactions, old Version", want: "Version", set: txnAt(sarama.DefaultVersion), run: shortTxns},
		{name: "transactions, new Version", set: txnAt(sarama.V4_0_0_0), run: shortTxns},
		{name: "transactions, old cluster", set: txnAt(sarama.DefaultVersion), run: shortTxns, firstTxn: true},
		{name: "transactions, long ones", set: txnAt(sarama.DefaultVersion), run: transactions(3, 600, 5*ms)},
	}
}

func (c adviceCase) script(request kmsg.Request) mocks.Reply {
	reply := mocks.Reply{Delay: cmp.Or(c.link, 70*time.Millisecond)}
	switch request.(type) {
	case *kmsg.ApiVersionsRequest:
		if reply.Response = txnVersions(2); c.firstTxn {
			reply.Response = txnVersions(1)
		}
	case *kmsg.ProduceRequest:
		reply.Delay += c.service
	}
	return reply
}

func TestASettingIsNamedOnlyWhereItCostsTheGain(t *testing.T) {
	for _, c := range adviceCases() {
		t.Run(c.name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.broker.Script(c.script)
				if c.set != nil {
					c.set(f.conf, &f.pipe)
				}
				if c.run == nil {
					c.run = paced(2000, 5*time.Millisecond)
				}
				log, p := f.watchLog(), f.producer()
				c.run(f, p)
				require.NoError(f, p.Shutdown(f.Context()))

				stats := p.Stats()
				require.Zero(f, stats.Failed)
				lines := slices.DeleteFunc(log.take(), func(line string) bool { return !strings.Contains(line, "setting=") })
				if c.want == "" {
					assert.Empty(f, stats.Advice)
					assert.Empty(f, lines)
					return
				}
				require.Len(f, stats.Advice, 1)
				assert.Equal(f, c.want, stats.Advice[0].Setting)
				assert.Contains(f, stats.Advice[0].Reason, c.want)
				assert.Len(f, lines, 1, "once")
				f.assertLogged(lines, "setting="+c.want)
			})
		})
	}
}

func TestALingerThatOutlastsDeliveryTimeoutIsLogged(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.conf.Producer.Flush.Frequency, f.pipe.DeliveryTimeout = 2*time.Second, time.Second
		log, p := f.watchLog(), f.producer()
		f.assertLogged(log.take(), "WARN", "Producer.Flush.Frequency", "DeliveryTimeout")
		require.ErrorIs(f, <-f.send(p, numbered(0)), saramapipe.ErrDeliveryTimeout)
	})
}

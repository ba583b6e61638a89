package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/link"
	"github.com/saramapipe/saramapipe/bench/internal/plan"
	"github.com/saramapipe/saramapipe/bench/internal/report"
	"github.com/saramapipe/saramapipe/bench/internal/stall"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// measure runs one row; upcoming is that row and those after it. A client's
// failure is part of the result, and an error is the benchmark's own.
func (l *lab) measure(ctx context.Context, planned plan.Row, upcoming []plan.Row) (row report.Row, err error) {
	if usesPackets(planned) && l.packets == nil {
		return report.Row{Skipped: "the packet link needs a broker of the benchmark's own, and Linux with the right to create a network namespace and a TUN device"}, nil
	}
	if err := l.prepareKafka(ctx, planned.Broker, upcoming); err != nil {
		return row, err
	}
	if planned.TxnProtocol != 0 {
		if skipped, err := l.offerTxnProtocol(ctx, planned.TxnProtocol); skipped != "" || err != nil {
			return report.Row{Skipped: skipped}, err
		}
	}
	topic := l.newTopic(planned)
	defer func() { err = errors.Join(err, topic.drop(ctx)) }()
	if err := topic.ensure(ctx); err != nil {
		return row, err
	}
	if row.BareRoundTrip, err = l.ping(ctx, planned, topic); err != nil {
		return row, fmt.Errorf("measure the bare round trip: %w", err)
	}
	row.Least = planned.Least()

	for _, client := range planned.Clients {
		row.Series = append(row.Series, report.Series{Client: client.Name})
	}
	if l.profile != "" { // Runs at once would write the same file.
		planned.AtOnce = 0
	}
	for _, client := range planned.Unmeasured() {
		if _, err := l.runOnce(ctx, planned, client, topic); err != nil {
			return row, fmt.Errorf("warm Kafka: %w", err)
		}
	}
	for _, turn := range planned.Turns() {
		turn = slices.DeleteFunc(turn, func(client int) bool { return row.Series[client].Failure != "" })
		outcomes, err := l.runTurn(ctx, planned, turn, topic)
		if err != nil {
			return row, err
		}
		for i, outcome := range outcomes {
			series := &row.Series[turn[i]]
			if series.Failure = cmp.Or(series.Failure, outcome.Error); series.Failure == "" {
				series.Runs = append(series.Runs, outcome)
			}
			fmt.Fprintf(os.Stderr, "  %-30s %s\n", series.Client, summary(outcome))
		}
	}
	return row, nil
}

// runTurn runs the clients with those indexes at once. If there are several, each gets a topic of its own.
func (l *lab) runTurn(ctx context.Context, planned plan.Row, turn []int, topic topic) ([]job.Outcome, error) {
	if len(turn) == 1 {
		outcome, err := l.runUnstalled(ctx, planned, planned.Clients[turn[0]], topic)
		return []job.Outcome{outcome}, err
	}
	if slices.ContainsFunc(turn, func(client int) bool { return planned.Clients[client].Library == job.Java }) {
		_ = l.workers.ensureJVM(ctx) // Its warm-up would slow the others. Java's run reports a failure.
	}
	outcomes, errs := make([]job.Outcome, len(turn)), make([]error, len(turn))
	var runs sync.WaitGroup
	for i, client := range turn {
		runs.Go(func() {
			own := l.newTopic(planned)
			outcome, err := l.runUnstalled(ctx, planned, planned.Clients[client], own)
			outcome.BrokerCPU = 0 // It is that of all the runs.
			outcomes[i], errs[i] = outcome, errors.Join(err, own.drop(ctx))
		})
	}
	runs.Wait()
	return outcomes, errors.Join(errs...)
}

// maxRepeats bounds the repeats of a run on a machine that keeps stalling.
const maxRepeats = 3

// runUnstalled repeats a run of paced records if the machine stalled in its measured time.
// It never looks at the figures, so it favours no client.
func (l *lab) runUnstalled(ctx context.Context, planned plan.Row, client plan.Client, topic topic) (job.Outcome, error) {
	load := planned.LoadFor(client)
	if load.Rate == 0 || load.CountsFailures() {
		return l.runOnce(ctx, planned, client, topic)
	}
	lead, _ := load.Window()
	for repeats := 0; ; repeats++ {
		measuredFrom, watch := time.Now().Add(lead), stall.Start() // or a little later
		outcome, err := l.runOnce(ctx, planned, client, topic)
		if stalled := watch.Stop().After(measuredFrom); !stalled || err != nil || outcome.Error != "" || repeats == maxRepeats {
			return outcome, err
		}
		fmt.Fprintf(os.Stderr, "  %-30s the machine stalled, so the run is repeated\n", client.Name)
	}
}

func summary(o job.Outcome) string {
	if o.Error != "" {
		return "failed: " + o.Error
	}
	text := fmt.Sprintf("%8.0f records/s %6.0f requests/s %7.0f ns CPU/record", o.RecordRate, o.RequestRate, o.CPU)
	if o.StoredBytes > 0 {
		text += fmt.Sprintf(" %6.1f B stored", o.StoredBytes)
	}
	for _, phase := range o.Phases {
		text += fmt.Sprintf("  p50 %.1f p99 %.1f", phase.P50, phase.P99)
	}
	return text
}

// route is the way to a row's brokers for one run.
type route struct {
	addrs []string
	proxy *faultnet.Link // nil on other paths
}

func (l *lab) openRoute(planned plan.Row, brokers []string) (route, error) {
	switch planned.Path {
	case plan.Direct:
		return route{addrs: brokers}, nil
	case plan.Packets:
		l.packets.Set(planned.RoundTrip(), planned.Loss)
		return route{addrs: []string{link.FarHost + packetPort}}, nil
	default:
		proxy := faultnet.NewStreaming(planned.Phases[0].Conditions)
		addrs, err := proxy.Listen(brokers)
		if err != nil {
			proxy.Close()
			return route{}, err
		}
		return route{addrs, proxy}, nil
	}
}

func (r route) close() {
	if r.proxy != nil {
		r.proxy.Close()
	}
}

func (l *lab) ping(ctx context.Context, planned plan.Row, topic topic) (millis float64, err error) {
	route, err := l.openRoute(planned, topic.brokers())
	if err != nil {
		return 0, err
	}
	defer route.close()
	roundTrip, err := link.Ping(ctx, route.addrs[0])
	return roundTrip.Seconds() * 1000, err
}

func (l *lab) runOnce(ctx context.Context, planned plan.Row, client plan.Client, topic topic) (_ job.Outcome, err error) {
	if err := topic.ensure(ctx); err != nil {
		return job.Outcome{}, err
	}
	before, err := topic.size(ctx)
	if err != nil {
		return job.Outcome{}, err
	}
	load := planned.LoadFor(client)
	if planned.Quota.Key != "" {
		load.ClientID += "-" + rand.Text() // the broker remembers what an ID has used
		if err := l.kafka.alterQuota(ctx, load.ClientID, planned.Quota, false); err != nil {
			return job.Outcome{}, err
		}
		defer func() {
			err = errors.Join(err, l.kafka.alterQuota(context.WithoutCancel(ctx), load.ClientID, planned.Quota, true))
		}()
	}
	route, err := l.openRoute(planned, topic.brokers())
	if err != nil {
		return job.Outcome{}, err
	}
	j := job.Job{Settings: client.Settings, Load: load, Brokers: route.addrs, Topic: topic.name()}
	if client.Library == job.Saramapipe && !client.Baseline {
		j.Profile = l.profile
	}
	meter := newCostMeter(topic, l.brokerCPUTime)
	outcome := l.workers.do(ctx, j, func() {
		if route.proxy != nil {
			route.proxy.Restart()
		}
		meter.start(ctx, load)
		at := j.WarmUp
		for _, phase := range planned.Phases {
			if route.proxy != nil {
				time.AfterFunc(at, func() { route.proxy.Set(phase.Conditions) })
			}
			at += phase.Length
		}
	})
	route.close()
	if err := meter.stop(); err != nil {
		return job.Outcome{}, err
	}

	after, err := topic.size(ctx)
	if err != nil {
		return job.Outcome{}, err
	}
	if outcome.Error == "" {
		outcome.Error = miscount(load, outcome, after.records-before.records)
		outcome.Cost = meter.cost(after, servedRate(load, outcome))
		if route.proxy != nil {
			outcome.LinkShare, outcome.SentRatio = linkUse(load, outcome, planned.LastPhase().Bandwidth, route.proxy.Stats().ProduceBytes)
		}
	}
	if outcome.Error != "" || outcome.Acked != outcome.Sent || j.Rate == 0 && j.Callers == 0 {
		// Late records and commit markers would count for the next run, and a flood's fill the memory.
		err = topic.drop(ctx)
	}
	return outcome, err
}

// miscount says what is wrong with the number of records that a run added to the log.
// The markers of the last transaction may still be on their way.
func miscount(load job.Load, o job.Outcome, logged int64) string {
	markers := int64(load.Markers())
	if markers > 0 {
		logged -= (o.Sent/int64(load.Group) - 1) * markers
	}
	if logged < o.Acked || logged > o.Sent+markers {
		return fmt.Sprintf("the broker has %d records, but %d were sent and %d acknowledged", logged, o.Sent, o.Acked)
	}
	return ""
}

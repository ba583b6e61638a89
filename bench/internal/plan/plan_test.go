package plan

import (
	"cmp"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

func TestRowsAreWellFormed(t *testing.T) {
	names, finished := map[string]bool{}, map[Broker]bool{}
	rows := Rows()
	for i, row := range rows {
		assert.False(t, names[row.Name], "%s is taken", row.Name)
		names[row.Name] = true
		assert.Equal(t, job.Saramapipe, row.Clients[0].Library, "%s: verdicts are about the first client", row.Name)
		for _, client := range row.Clients {
			load := row.LoadFor(client)
			assert.Equal(t, row.Load.WarmUp, load.WarmUp, "%s: %s", row.Name, client.Name)
			if load.ClientID != "" || load.SocketTimeout > 0 || load.Queued > 0 || load.Topics > 0 {
				assert.Contains(t, []job.Library{job.Saramapipe, job.Sarama}, client.Library, "%s: its worker would ignore the load", row.Name)
			}
			assert.False(t, load.Group > 0 && !load.Transactional && !client.Library.InGo(), "%s: its worker would ignore the load", row.Name)
			assert.False(t, load.Outstanding > 0 && (client.Library == job.Java || client.Baseline), "%s: its worker would ignore the load", row.Name)
			assert.False(t, client.Baseline && (client.EarlyUploads || client.DisableReadBack), "%s: the release lacks the setting", row.Name)
			if client.Library == job.OldSarama {
				load.WarmUp, load.Phases, load.Partitions, load.Size, load.Rate, load.Callers, load.RequestBytes = 0, nil, 0, 0, 0, 0, 0
				assert.Zero(t, load, "%s: its worker would ignore the load", row.Name)
			}
			assert.True(t, load.DeliveryTimeout == 0 || client.Core, "%s: only the core Producer tells an unknown outcome", row.Name)
		}
		assert.True(t, row.Load.Topics == 0 || row.Broker == Sink, "%s: only the sink has several topics", row.Name)
		assert.True(t, row.Loss == 0 || row.Path == Packets, "%s: only the packet link loses packets", row.Name)
		assert.True(t, !row.Phases[0].Varies() || row.Path == Proxied, "%s: only the proxy varies its delay", row.Name)
		assert.Subset(t, row.Clients, row.Once, row.Name)
		assert.False(t, row.AtOnce > 0 && slices.Contains(row.Clients, Java) && row.RunsOf(Java) > 1, "%s: the JVM takes one job at a time", row.Name)
		for _, target := range row.Targets {
			assert.Contains(t, row.Clients, cmp.Or(target.Client, row.Clients[0]), "%s: %s", row.Name, target.Text)
			assert.True(t, target.Against == Client{} || slices.Contains(row.Clients, target.Against), row.Name)
			for _, library := range target.Rivals {
				assert.True(t, slices.ContainsFunc(row.Clients, func(c Client) bool { return c.Library == library }), "%s lacks %s", row.Name, library)
			}
			assert.True(t, !target.OfLink || row.Least() != nil && (target.Figure == P50 || target.Figure == P99), row.Name)
			assert.True(t, row.AtOnce == 0 || target.Figure != CPU && target.Figure != BrokerCPU, "%s: runs would share the CPU", row.Name)
			_, hasBaseline := row.Baseline()
			assert.True(t, hasBaseline || !target.WithinNoise, row.Name)
		}
		if i > 0 && row.Broker != rows[i-1].Broker {
			finished[rows[i-1].Broker] = true
		}
		assert.False(t, finished[row.Broker], "%s would start its broker again", row.Name)
	}
}

func TestOldSaramaRunsInItsRowsAndCountsAsAPeer(t *testing.T) {
	var names []string
	for _, row := range (Selection{}).Apply(Rows()) {
		if !slices.Contains(row.Clients, oldSarama) {
			continue
		}
		names = append(names, row.Name)
		for _, target := range row.Targets {
			assert.NotEqual(t, anyPeer, target.Rivals, "%s: %s", row.Name, target.Text)
		}
	}
	assert.ElementsMatch(t, oldSaramaRows, names)
}

func TestRowsWithAPriceAreHeldToTheRelease(t *testing.T) {
	rows := Selection{}.Apply(Rows())
	for _, kind := range []string{"fleet-", "quota-", "slow-broker-", "narrow-backlog", "narrow-overload", "json-", "latency-"} {
		ofKind := Selection{Rows: regexp.MustCompile("^" + kind)}.Apply(rows)
		assert.NotEmpty(t, ofKind, kind)
		for _, row := range ofKind {
			assert.True(t, slices.ContainsFunc(row.Targets, func(t Target) bool { return t.WithinNoise }), row.Name)
		}
	}
}

func TestTurnsRotate(t *testing.T) {
	assert.Equal(t, [][]int{{0}, {1}, {2}, {1}, {2}, {0}, {2}, {0}, {1}}, Row{Clients: make([]Client, 3), Runs: 3}.Turns())
	assert.Equal(t, [][]int{{0}, {2}, {1}, {2}, {0}, {2}, {0}}, Row{Clients: []Client{Ours, Sarama, Java}, Once: []Client{Sarama}, Runs: 3}.Turns())
}

func TestRunsThatLeaveTheMachineIdleShareATurn(t *testing.T) {
	peers := []Client{Sarama, Java}
	assert.Equal(t, [][]int{{0, 1}, {2, 3}, {1, 0}, {0, 1}}, Row{Clients: append([]Client{Ours, franz}, peers...), Once: peers, AtOnce: 2, Runs: 3}.Turns())
	assert.Equal(t, [][]int{{0, 1}}, Row{Clients: peers, AtOnce: 2, Runs: 1}.Turns())
	alone := Row{Clients: []Client{Ours}, Runs: 3, AtOnce: 3}
	assert.Equal(t, [][]int{{0, 0, 0}}, alone.Turns())
	assert.Equal(t, [][]int{{0}, {0}}, Selection{Runs: 2}.Apply([]Row{alone})[0].Turns())
}

func TestAFloodOnKafkaBeginsWithAnUnmeasuredRound(t *testing.T) {
	flood := Row{Clients: []Client{Ours, Sarama, franz}, Once: []Client{Sarama}, Runs: 3}
	assert.Equal(t, []Client{Ours, franz}, flood.Unmeasured())
	discarded, shared := flood, flood
	discarded.Broker, shared.AtOnce = Sink, 2
	for _, row := range []Row{discarded, shared, latency(70*ms, 1), narrowDrop()} {
		assert.Empty(t, row.Unmeasured())
	}
}

func TestABacklogIsWhatTheLinkCarriesInTheLastPhase(t *testing.T) {
	row := narrowDrop()
	load := row.LoadFor(Ours)
	assert.Equal(t, 10_000, load.Queued)
	from, length := load.Window()
	assert.Equal(t, []time.Duration{row.Phases[0].Length, row.Phases[1].Length}, []time.Duration{from, length})
}

func TestTheLinkAloneIsJudgedOverTheMeasuredTime(t *testing.T) {
	row := stepping()
	for warmUp, want := range map[time.Duration]float64{500 * ms: 30, 2500 * ms: 80} {
		row.Load.WarmUp, row.Phases[0].Length = warmUp, time.Second
		assert.Equal(t, &job.Latency{P50: want, P99: want, Max: want}, row.Least())
	}
	assert.Nil(t, latency(70*ms, 1).Least())
}

func TestOneTopicHasThePartitionsOfAll(t *testing.T) {
	row := width(200, 6, 3)
	wide, one := row.LoadFor(row.Clients[0]), row.LoadFor(row.Clients[2]) // The baseline lies between.
	assert.Equal(t, []int32{200, 6, 0, 1200}, []int32{wide.Topics, wide.Partitions, one.Topics, one.Partitions})
}

func TestSelection(t *testing.T) {
	all := Rows()
	for _, row := range (Selection{}).Apply(all) {
		assert.False(t, row.Optional, row.Name)
	}

	chosen := Selection{
		Rows: regexp.MustCompile("^slow-broker-1p$"), Clients: regexp.MustCompile("^sarama(pipe)?$"),
		Runs: 1, Length: time.Second, WarmUp: ms,
	}.Apply(all)
	require.Len(t, chosen, 1)
	assert.Equal(t, []Client{Ours, Sarama}, chosen[0].Clients)
	assert.Equal(t, [][]int{{0}, {1}}, chosen[0].Turns())
	assert.Equal(t, job.Load{Partitions: 1, Size: 200, Rate: 5000, WarmUp: ms, Phases: []time.Duration{time.Second}}, chosen[0].LoadFor(Ours))
	assert.Equal(t, Rows(), all, "the plan itself is unchanged")

	assert.Empty(t, Selection{Clients: regexp.MustCompile("nobody")}.Apply(all))
}

func TestBaselineRunsBesideOurClientWithTheSameJob(t *testing.T) {
	chosen := Selection{Rows: regexp.MustCompile("^packets-12p$"), Clients: regexp.MustCompile("^sarama(pipe)?$"), Baseline: "old"}.Apply(Rows())
	require.Len(t, chosen, 1)
	old := Client{"saramapipe@old", job.Settings{Library: job.Saramapipe, Baseline: true}}
	assert.Equal(t, []Client{Ours, old, Sarama}, chosen[0].Clients)
	assert.Equal(t, chosen[0].LoadFor(Ours), chosen[0].LoadFor(old))

	whole := Selection{Rows: regexp.MustCompile("^sync-64$"), Baseline: "old"}.Apply(Rows())
	assert.Equal(t, []Client{Ours, old, Sarama, oldSarama}, whole[0].Clients, "in place of the release")
}

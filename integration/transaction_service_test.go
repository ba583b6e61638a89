package integration_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const servicePartitions = 4

// serviceRun is instances of examples/exactlyonce, and their input.
type serviceRun struct {
	*txnFixture
	binary, input, output string
	fed                   int // to each partition
}

// instance is a process, and what it has logged.
type instance struct {
	*exec.Cmd
	mu  sync.Mutex
	log bytes.Buffer
}

func (i *instance) Write(p []byte) (int, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.log.Write(p)
}

func (i *instance) logged() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.log.String()
}

func (i *instance) kill() {
	_, _ = i.Process.Kill(), i.Wait() // It may have ended already.
}

func (r *serviceRun) startInstance(name string, brokers []string) *instance {
	i := &instance{Cmd: exec.CommandContext(r.Ctx, r.binary,
		"-brokers", strings.Join(brokers, ","), "-in", r.input, "-out", r.output, "-group", r.input, "-id", r.input+name)}
	i.Stderr = i
	require.NoError(r.T, i.Start())
	r.T.Cleanup(func() {
		if i.kill(); r.T.Failed() {
			r.T.Logf("instance %s:\n%s", name, i.logged())
		}
	})
	return i
}

// feedUntil keeps input coming, so that whatever happens meanwhile strikes a busy instance.
func (r *serviceRun) feedUntil(what string, done func() bool) {
	feeder, err := kgo.NewClient(kgo.SeedBrokers(r.Cluster.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(r.T, err)
	defer feeder.Close()
	r.Poll(what, func() bool {
		var records []*kgo.Record
		for partition := range int32(servicePartitions) {
			records = append(records, &kgo.Record{Topic: r.input, Partition: partition, Key: fmt.Append(nil, partition), Value: fmt.Append(nil, "n", r.fed)})
		}
		require.NoError(r.T, feeder.ProduceSync(r.Ctx, records...).FirstErr())
		r.fed++
		return done()
	})
}

func (r *serviceRun) awaitCommits(instances ...*instance) {
	r.Poll("all input to be committed", func() bool {
		var log string
		for _, i := range instances {
			log += i.logged()
		}
		for partition := range servicePartitions {
			if !strings.Contains(log, fmt.Sprintf("partition %d up to offset %d\n", partition, r.fed-1)) {
				return false
			}
		}
		return true
	})
}

func TestTheExampleServiceCopiesExactlyOnceThroughARebalanceAnAbortAndAKill(t *testing.T) {
	t.Parallel()
	harness.NeedsKafka(t)
	binary := filepath.Join(t.TempDir(), "exactlyonce")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "..", "-o", binary, "./examples/exactlyonce")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)

	r := &serviceRun{txnFixture: newTxnFixture(t, 1, sarama.DefaultVersion), binary: binary}
	for _, topic := range []*string{&r.input, &r.output} {
		*topic, err = r.Cluster.CreateTopic(r.Ctx, kafkatest.Topic{Partitions: servicePartitions})
		require.NoError(t, err)
	}
	r.link.SetRoundTrip(besideRoundTrip)
	faulty, err := r.link.Listen(r.Cluster.Addrs())
	require.NoError(t, err)
	hasLogged := func(i *instance, text string) func() bool {
		return func() bool { return strings.Contains(i.logged(), text) }
	}

	first := r.startInstance("a", faulty)
	r.feedUntil("the first instance to commit", hasLogged(first, "committed"))
	second := r.startInstance("b", r.Cluster.Addrs())
	r.feedUntil("a rebalance", hasLogged(second, "committed"))

	refused := r.refuse(sarama.ErrInvalidRecord, nth(1))
	r.feedUntil("a refusal", func() bool { return refused.strikes.Load() > 0 })
	r.feedUntil("a commit after the abort", func() bool {
		log := first.logged()
		return strings.Contains(log, "aborting") && strings.LastIndex(log, "committed") > strings.LastIndex(log, "aborting")
	})

	// The kill leaves a transaction whose records and offsets the brokers have.
	lost := r.onNext(1, kmsg.EndTxn, func(*faultnet.Request) faultnet.Verdict { return faultnet.Drop() })
	r.feedUntil("a commit", func() bool { return lost.strikes.Load() > 0 })
	first.kill()
	restarted := r.startInstance("a", r.Cluster.Addrs())
	r.feedUntil("the restarted instance to commit", hasLogged(restarted, "committed"))
	r.awaitCommits(first, second, restarted)

	r.Poll("the last markers", func() bool {
		var copied [servicePartitions]int
		for stored, err := range audit.Read(r.Ctx, r.Cluster.Addrs(), r.output, r.ReadOptions...) {
			require.NoError(t, err)
			source, err := strconv.Atoi(string(stored.Key))
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint("N", copied[source]), string(stored.Value), "from partition %d", source)
			copied[source]++
		}
		return copied == [servicePartitions]int{r.fed, r.fed, r.fed, r.fed}
	})
}

package main

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/security"
	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
	"github.com/saramapipe/saramapipe/internal/testkit/load/experiment"
)

func startBroker(t *testing.T, options ...kfake.Opt) (*kfake.Cluster, string) {
	t.Helper()
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(2, "t"), kfake.AllowAutoTopicCreation())...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster, cluster.ListenAddrs()[0]
}

func compare(ctx context.Context, broker string, args ...string) (exitCode int, stdout, stderr string) {
	var out, errOut strings.Builder
	short := []string{"compare", "--brokers", broker, "--topic=t", "--rate=500", "--warm-up=0s", "--duration=80ms"}
	return run(ctx, append(short, args...), &out, &errOut), out.String(), errOut.String()
}

func TestCompareOverTLSAndSASL(t *testing.T) {
	server := httptest.NewTLSServer(nil) // for its loopback certificate
	server.Close()
	server.TLS.NextProtos = nil
	authority := saved(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			_, broker := startBroker(t, kfake.TLS(server.TLS), kfake.EnableSASL(), kfake.Superuser(mechanism, "alice", samplePassword))
			path := filepath.Join(t.TempDir(), "report.html")
			args := []string{"--tls", "--sasl-mechanism", mechanism, "--sasl-username=alice", "--prefer=balanced", "--sticky=false", "--verify", "--html", path, "--tls-ca", authority}

			t.Setenv(security.PasswordVariable, samplePassword)
			code, stdout, stderr := compare(t.Context(), broker, args...)
			require.Zero(t, code, stderr)
			assert.Regexp(t, `^Writing 80 test records .* to topic "t"`, stderr)
			assert.Contains(t, stdout, ", with Version "+sarama.DefaultVersion.String()+".")
			assert.Regexp(t, `records measured +40 +40\n.*\n *audit of the log +passed +passed`, stdout)
			html, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Regexp(t, `stored per record +2\d\d B +2\d\d B`, stdout, "the tap reads beneath TLS")
			assert.Equal(t, 4, strings.Count(string(html), "<polyline"))
			assert.NotContains(t, stdout+stderr+string(html), "s3cret")

			code, _, stderr = compare(t.Context(), broker, args[:len(args)-2]...)
			assert.Equal(t, exitDenied, code)
			assert.Contains(t, stderr, "is not trusted")

			t.Setenv(security.PasswordVariable, "wrong-s3cret")
			code, _, stderr = compare(t.Context(), broker, args...)
			assert.Equal(t, exitDenied, code)
			assert.Regexp(t, `^saramapipe: .*password.*\n$`, stderr)
			assert.NotContains(t, stderr, "s3cret")
		})
	}
}

func TestCompareRefusesInOneLine(t *testing.T) {
	cluster, broker := startBroker(t)
	refuses := func(wantCode int, want string, args ...string) {
		code, stdout, stderr := compare(t.Context(), broker, args...)
		assert.Equal(t, wantCode, code)
		assert.Empty(t, stdout)
		assert.Regexp(t, `^saramapipe: .*`+want+`.*\n$`, stderr)
	}
	refuses(exitTopic, "does not exist", "--topic=missing")
	refuses(exitTopic, "does not exist", "--topic=missing") // the first try did not create it
	refuses(exitUsage, "--rate", "--rate=0")
	refuses(exitUsage, "not defined", "--password=x")
	refuses(exitUsage, "acks must be", "--acks=0")
	refuses(exitUsage, "need acks=all", "--acks=1", "--send=transaction")
	refuses(exitUsage, "-duration: .*missing unit", "--duration=10")
	refuses(exitUsage, "-warm-up: .*missing unit", "--warm-up=2")
	refuses(exitUsage, "as in --sticky=false", "--sticky", "false")
	refuses(exitUsage, "must be host:port", "--brokers=127.0.0.1:99999")
	refuses(exitUsage, "--kafka-version must", "--kafka-version=new")
	refuses(exitUsage, "--kafka-version must", "--kafka-version=2.1.0")
	refuses(exitUsage, "--send must be", "--send=sync")
	refuses(exitUsage, "--callers must", "--send=transaction", "--callers=2")
	refuses(exitUsage, "--batch must", "--batch=2")
	refuses(exitUsage, "--transactional-id needs", "--transactional-id=x")
	refuses(exitUsage, "--prefer takes", "--prefer=balanced,fast")
	refuses(exitUsage, "--max-stored must", "--max-stored=NaN")
	refuses(exitUsage, "MaxInFlight must not be negative", "--max-in-flight=-1")
	refuses(exitUsage, "--key-field needs --sample", "--key-field=id")
	refuses(exitUsage, "--sample excludes --size", "--sample=x", "--size=5")
	refuses(exitUsage, "missing: no such file", "--sample=missing")
	refuses(exitUsage, "--token-file: no such file", "--token-file=missing")
	for _, input := range []string{"--sample", "--config", "--token-file"} {
		path := saved(t, "a")
		refuses(exitUsage, "--html would overwrite the file of "+input, input, path, "--html", path)
	}
	cluster.Close()
	refuses(exitUnreachable, "cannot reach")
}

func refuseRecords(cluster *kfake.Cluster, refusal *kerr.Error, message string) {
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			refused := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for _, partition := range topic.Partitions {
				refused.Partitions = append(refused.Partitions, kmsg.ProduceResponseTopicPartition{
					Partition: partition.Partition, ErrorCode: refusal.Code, ErrorMessage: &message,
				})
			}
			response.Topics = append(response.Topics, refused)
		}
		return response, nil, true
	})
}

func TestALoginThatMayNotWriteIsDenied(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed} {
		cluster, broker := startBroker(t)
		refuseRecords(cluster, refusal, "")
		code, _, stderr := compare(t.Context(), broker, "--prefer=Balanced", "--sticky=false")
		assert.Equal(t, exitDenied, code, stderr)
		assert.Contains(t, stderr, `not authorized to write to topic "t"`)
	}
}

func TestAFailureQuotesTheBroker(t *testing.T) {
	cluster, broker := startBroker(t)
	refuseRecords(cluster, kerr.InvalidRecord, "a key is needed")
	code, _, stderr := compare(t.Context(), broker, "--prefer=Balanced", "--sticky=false")
	assert.Equal(t, exitFailure, code)
	assert.Regexp(t, `saramapipe Balanced: \d+ records failed.*\npartition \d: .*the broker said: "a key is needed"`, stderr)
}

func TestInterruptPrintsWhatWasMeasured(t *testing.T) {
	cluster, broker := startBroker(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		interrupt()
		return nil, nil, false
	})
	code, stdout, _ := compare(ctx, broker, "--json", "--duration=10m")
	assert.Equal(t, exitInterrupted, code)
	var r report.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &r))
	assert.Equal(t, "incomplete", r.Verdict)
	require.Len(t, r.Producers, 1)
	assert.Positive(t, r.Producers[0].Records)
}

func compareJSON(t *testing.T, broker string, args ...string) (r report.Report, labels []string) {
	t.Helper()
	code, stdout, stderr := compare(t.Context(), broker, append(args, "--json")...)
	require.Zero(t, code, stderr)
	require.NoError(t, json.Unmarshal([]byte(stdout), &r))
	require.Len(t, r.Producers, 2)
	for _, m := range slices.Concat(r.Producers, r.Alternatives) {
		labels = append(labels, m.Label())
		assert.Equal(t, 40, m.Records, m.Label())
		assert.Positive(t, m.RequestRate*m.StoredBytes*m.RecordsPerBatch*m.FirstResult*float64(m.Connections), m.Label())
		assert.Positive(t, m.P50Interval.Low, m.Label())
		assert.Zero(t, m.P99Interval, m.Label())
		assert.Greater(t, m.SentBytes, m.StoredBytes, m.Label())
	}
	return r, labels
}

func TestEachSetupIsTriedOnJSON(t *testing.T) {
	_, broker := startBroker(t)
	r, labels := compareJSON(t, broker, "--compression=zstd", "--verify", "--max-in-flight=9")
	assert.Equal(t, []string{
		"sarama", "saramapipe Balanced", "saramapipe LowLatency", "saramapipe LowCost", "sarama, sticky", "saramapipe Balanced, sticky",
	}, labels)
	assert.Equal(t, "passed", r.Alternatives[3].Audit)
	assert.Contains(t, labels, r.Recommendation.Label())
	assert.Equal(t, 9, r.Settings.MaxInFlight)
	assert.Regexp(t, `v\d\.\d`, r.Versions.Kafka)
	for stored, err := range audit.Read(t.Context(), []string{broker}, "t") {
		require.NoError(t, err)
		require.True(t, json.Valid(stored.Value))
	}
}

func TestTheSampleIsWhatTheTopicGets(t *testing.T) {
	_, broker := startBroker(t)
	_, labels := compareJSON(t, broker, "--prefer=LowCost", "--key-field=id", "--sample", saved(t, "{\"id\":\"a\"}\r\n\r\n{\"id\":2}"))
	assert.Equal(t, []string{"sarama", "saramapipe LowCost"}, labels, "keys leave the sticky partitioner nothing to do")
	got := map[string]int{}
	for stored, err := range audit.Read(t.Context(), []string{broker}, "t") {
		require.NoError(t, err)
		require.Empty(t, stored.Headers)
		got[string(stored.Key)+" "+string(stored.Value)]++
	}
	assert.Equal(t, map[string]int{`a {"id":"a"}`: 40, `2 {"id":2}`: 40}, got)
}

func TestFlagsReachTheProducer(t *testing.T) {
	c, err := newComparison([]string{
		"--brokers=127.0.0.1:1", "--topic=t", "--prefer=low_cost", "--linger-ms=7", "--compression=lz4", "--size=100", "--duration=1s",
		"--max-in-flight=1", "--connections=2", "--max-buffered-bytes=3", "--max-request-rate=4", "--early-uploads", "--kafka-version=4.0.0",
	}, io.Discard, io.Discard)
	require.NoError(t, err)
	all := c.entries([]report.Leader{{Partitions: 1}})
	require.Len(t, all, 4, "one partition leaves the sticky partitioner nothing to do")
	assert.Equal(t, []string{"sarama, no linger", "saramapipe LowCost, no linger"}, []string{all[2].Label(), all[3].Label()})
	assert.Equal(t, saramapipe.Config{
		Enable: true, Prefer: saramapipe.LowCost, MaxInFlight: 1, Connections: 2, MaxBufferedBytes: 3, MaxRequestRate: 4, EarlyUploads: true,
	}, pipeConfig(all[1].Setup, c.settings.Tuning))
	cfg, err := c.saramaConfig()
	require.NoError(t, err)
	assert.Equal(t, 7*time.Millisecond, cfg.Producer.Flush.Frequency)
	assert.Equal(t, 100, c.stream.Size)
	assert.Equal(t, sarama.V4_0_0_0, cfg.Version)

	_, broker := startBroker(t)
	producer, err := all[3].newProducer([]string{broker}, cfg)
	require.NoError(t, err)
	producer.AsyncClose()
	assert.Zero(t, cfg.Producer.Flush.Frequency)
}

func TestAWrongLogFailsOnlyItsProducer(t *testing.T) {
	_, broker := startBroker(t)
	c, err := newComparison([]string{"--brokers", broker, "--topic=t", "--verify", "--prefer=Balanced", "--warm-up=0s", "--duration=10ms"}, io.Discard, io.Discard)
	require.NoError(t, err)
	entries := c.entries([]report.Leader{{Partitions: 1}})
	entries[1].newProducer = newErasingProducer
	c.send(t.Context(), entries, plan(2, c.stream), io.Discard)
	measurements, err := c.results(t.Context(), entries, io.Discard)
	require.ErrorContains(t, err, "20 with wrong bytes")
	assert.Equal(t, []string{"passed", "FAILED"}, []string{measurements[0].Audit, measurements[1].Audit})
}

func TestNoContenderHasABetterPlaceInThePlan(t *testing.T) {
	stream := load.Stream{Rate: 100, WarmUp: time.Second, Duration: 10 * time.Second}
	quarter := load.Stream{Rate: 100, WarmUp: time.Second, Duration: 2500 * time.Millisecond}
	assert.Equal(t, []pass{
		{[]int{0, 1}, load.Stream{Rate: 100, Duration: time.Second}, false},
		{[]int{0, 1, 2}, quarter, true},
		{[]int{2, 1, 0}, quarter, true},
		{[]int{0, 1, 2}, quarter, true},
		{[]int{2, 1, 0}, quarter, true},
	}, plan(3, stream))
	assert.Len(t, plan(2, load.Stream{Rate: 100, Duration: time.Minute}), 12)

	oneRecord := load.Stream{Rate: 1, Duration: time.Second}
	assert.Equal(t, []pass{{[]int{0, 1}, oneRecord, true}}, plan(2, oneRecord))
}

func TestAWarmUpTakesNoRecordOfTheMeasurement(t *testing.T) {
	for _, rate := range []int{1, 3, 7, 1000} {
		for _, records := range []int{1, 4, 8} {
			schedule := load.Schedule{Rate: rate}
			stream := load.Stream{Rate: rate, WarmUp: 1500 * time.Millisecond, Duration: schedule.Offset(records) + 1}
			measured := 0
			for _, p := range plan(2, stream) {
				for record := range schedule.RecordsIn(p.stream.Length()) {
					if p.measured && schedule.Offset(record) >= p.stream.WarmUp {
						measured++
					}
				}
			}
			assert.Equal(t, records, measured, "at %d a second", rate)
		}
	}
}

func TestEveryFlagThatIsAdvisedExistsAndIsDocumented(t *testing.T) {
	var help strings.Builder
	require.Zero(t, run(t.Context(), []string{"compare", "--help"}, &help, &help))
	sources, err := filepath.Glob("internal/*/*.go")
	require.NoError(t, err)
	var advised int
	for _, path := range sources {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, name := range regexp.MustCompile(` -(-[a-z-]+)`).FindAllSubmatch(source, -1) {
			advised++
			assert.Regexp(t, `(?m)^  `+string(name[1])+`\s`, help.String(), path)
		}
	}
	assert.Positive(t, advised)

	manual, err := os.ReadFile("../../docs/cli.md")
	require.NoError(t, err)
	reference, err := os.ReadFile("doc.go")
	require.NoError(t, err)
	for _, name := range flagInHelp.FindAllStringSubmatch(help.String(), -1) {
		assert.Regexp(t, "--"+name[1]+"[^a-z-]", string(manual)+string(reference))
	}
}

// kfake has no OAUTHBEARER, so the test answers the login itself.
func TestCompareWithAToken(t *testing.T) {
	cluster, broker := startBroker(t)
	cluster.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return request.ResponseKind(), nil, true
	})
	cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if !strings.Contains(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), "auth=Bearer right\x01") {
			response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return response, nil, true
	})
	r, _ := compareJSON(t, broker, "--token-command=echo right", "--prefer=Balanced", "--sticky=false", "--verify")
	assert.Equal(t, "SASL_PLAINTEXT with OAUTHBEARER", r.Settings.Security)

	code, _, stderr := compare(t.Context(), broker, "--token-file", saved(t, "s3cret"))
	assert.Equal(t, exitDenied, code)
	assert.Equal(t, "saramapipe: "+broker+" refused the token from --token-file\n", stderr)
}

var flagInHelp = regexp.MustCompile(`(?m)^  --?([\w-]+)( \w+)?`)

// A second Ctrl-C or a closed pipe ends the program before it has a report.
func TestAnEarlierPageLastsUntilThereIsANewOne(t *testing.T) {
	cluster, broker := startBroker(t)
	earlier := strings.Repeat("earlier\n", 10_000)
	path := saved(t, earlier)
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		page, _ := os.ReadFile(path)
		assert.Len(t, page, len(earlier))
		return nil, nil, false
	})
	compareJSON(t, broker, "--prefer=Balanced", "--sticky=false", "--html", path)
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(string(page), "</html>\n"))
}

// slowProducer takes 10 ms for each call.
type slowProducer struct{ sarama.SyncProducer }

func (slowProducer) IsTransactional() bool { return false }
func (slowProducer) Close() error          { return nil }

func (slowProducer) SendMessage(*sarama.ProducerMessage) (int32, int64, error) {
	<-time.After(10 * time.Millisecond)
	return 0, 0, nil
}

func TestAProducerThatIsCutOffIsGivenItsOwnRate(t *testing.T) {
	c, err := newComparison([]string{"--brokers=127.0.0.1:1", "--topic=t"}, io.Discard, io.Discard)
	require.NoError(t, err)
	e := &entry{contender: contender{newProducer: func([]string, *sarama.Config) (experiment.Producer, error) {
		return experiment.NewCallers(slowProducer{}, 1, 0), nil
	}}}
	for _, offered := range []int{150, 300, 450} {
		synctest.Test(t, func(t *testing.T) {
			outcome, err := c.measure(t.Context(), e, load.Stream{Rate: offered, WarmUp: 2 * time.Second, Duration: 2500 * time.Millisecond}, io.Discard)
			require.NoError(t, err)
			assert.InDelta(t, 100, outcome.Rate, 1, "of %d a second", offered)
		})
	}
}

// In turn, a few dozen brokers behind a long link would outlast the survey's timeout.
func TestLeadersAreSurveyedAtOnce(t *testing.T) {
	const brokers = 3
	cluster, err := kfake.NewCluster(kfake.NumBrokers(brokers), kfake.SeedTopics(brokers, "t"), kfake.SleepOutOfOrder())
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	for node := range int32(brokers) {
		require.NoError(t, cluster.MoveTopicPartition("t", node, node))
	}
	asked, allAsked := map[int32]bool{}, make(chan struct{})
	cluster.ControlKey(int16(kmsg.DescribeConfigs), func(kmsg.Request) (kmsg.Response, error, bool) {
		if node := cluster.CurrentNode(); !asked[node] {
			if asked[node] = true; len(asked) == brokers {
				close(allAsked)
			}
		}
		cluster.SleepControl(func() {
			select {
			case <-allAsked:
			case <-t.Context().Done():
			}
		})
		return nil, nil, false
	})
	var r report.Report
	require.NoError(t, (&comparison{brokers: cluster.ListenAddrs(), topic: "t"}).survey(t.Context(), &r))
	assert.Len(t, r.Leaders, brokers)
}

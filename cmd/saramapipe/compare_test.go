package main

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe"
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
	short := []string{"compare", "--brokers", broker, "--topic=t", "--rate=500", "--warm-up=0s", "--duration=200ms"}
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
			args := []string{"--tls", "--sasl-mechanism", mechanism, "--sasl-username=alice", "--verify", "--html", path, "--tls-ca", authority}

			t.Setenv(passwordVariable, samplePassword)
			code, stdout, stderr := compare(t.Context(), broker, args...)
			require.Zero(t, code, stderr)
			assert.Regexp(t, `^Writing 200 test records .* to topic "t"`, stderr)
			assert.Regexp(t, `records measured +100 +100\n.*\n *audit of the log +passed +passed`, stdout)
			html, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.Equal(t, 2, strings.Count(string(html), "<polyline"))
			assert.NotContains(t, stdout+stderr+string(html), "s3cret")

			code, _, stderr = compare(t.Context(), broker, args[:len(args)-2]...)
			assert.Equal(t, exitDenied, code)
			assert.Contains(t, stderr, "is not trusted")

			t.Setenv(passwordVariable, "wrong-s3cret")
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
	cluster.Close()
	refuses(exitUnreachable, "cannot reach")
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
	var r report
	require.NoError(t, json.Unmarshal([]byte(stdout), &r))
	assert.Equal(t, "incomplete", r.Verdict)
	require.Len(t, r.Producers, 1)
	assert.Positive(t, r.Producers[0].Records)
}

func TestVerdicts(t *testing.T) {
	took := func(p50, p99 float64) measurement { return measurement{Records: 1, Rate: 100, P50: p50, P99: p99} }
	for _, c := range []struct {
		roundTrip    float64
		stock, pipe  measurement
		verdict, why string
	}{
		{70, took(105, 140), took(72, 80), "gain", "from 105.0 to 72.0 ms"},
		{0.2, took(0.9, 2), took(0.5, 2), "no gain", "only 0.2 ms"},
		{70, took(72, 80), took(71, 80), "no gain", "already takes about one round trip"},
		{10, took(200, 300), took(199, 300), "no gain", "points to the brokers"},
		{10, took(20, 30), took(40, 60), "loss", "was slower"},
		{10, took(20, 30), took(11, 90), "mixed", "longer --duration"},
		{10, took(20, 30), measurement{}, "incomplete", "No verdict"},
	} {
		verdict, why := report{Leaders: []leader{{RoundTripMS: c.roundTrip}}, Producers: []measurement{c.stock, c.pipe}}.judge(false)
		assert.Equal(t, c.verdict, verdict)
		assert.Contains(t, why, c.why)
	}
}

func TestLimitsAreNamed(t *testing.T) {
	r := report{Rate: 10_000, Size: 1000, Producers: []measurement{{Name: "saramapipe", limits: map[int32]saramapipe.Limit{3: saramapipe.LimitThrottle}}},
		Leaders: []leader{{1, 1, 70, 102400}, {2, 1, 70, 0}, {3, 1, 70, -1}, {4, 1, 1, 102400}}}
	assert.Regexp(t, `^Broker 1 .*=102400, .* 175000 bytes.*\nBroker 2 does not show.*\nBroker 3 .*quota\.$`, strings.Join(r.limits(), "\n"))
}

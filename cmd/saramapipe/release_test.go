package main

import (
	"cmp"
	"context"
	"encoding"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/security"
)

// releasedFile lists what scripts may rely on, one feature a line.
const releasedFile = "testdata/released.txt"

var recordRelease = flag.Bool("record", false, "record today's flags, exit codes and JSON fields as the released ones")

func TestReleasedFlagsExitCodesAndJSONAreKept(t *testing.T) {
	current := exitCodeFeatures(t)
	for _, command := range []string{"demo", "compare"} {
		var help strings.Builder
		require.Zero(t, run(t.Context(), []string{command, "--help"}, &help, &help))
		current = append(current, flagFeatures(command, help.String())...)
	}
	current = append(current, jsonFeatures("", reflect.TypeFor[report.Report]())...)
	if *recordRelease {
		require.NoError(t, os.WriteFile(releasedFile, []byte(strings.Join(current, "\n")+"\n"), 0o644))
	}
	released, err := os.ReadFile(releasedFile)
	require.NoError(t, err)
	assert.Empty(t, lostFeatures(strings.Split(strings.TrimSpace(string(released)), "\n"), current), "released, and now lost")
}

// The JSON fields are listed from the type, which tells an integer from a number that happens to be whole.
func TestJSONOutputIsTheReportType(t *testing.T) {
	_, broker := startBroker(t)
	code, printed, stderr := compare(t.Context(), broker, "--json", "--verify")
	require.Zero(t, code, stderr)
	var r report.Report
	require.NoError(t, json.Unmarshal([]byte(printed), &r))
	again, err := json.Marshal(r)
	require.NoError(t, err)
	assert.JSONEq(t, string(again), printed)
}

func lostFeatures(released, current []string) []string {
	return slices.DeleteFunc(slices.Clone(released), func(feature string) bool { return slices.Contains(current, feature) })
}

// exitCodeFeatures runs the command into each of its endings.
func exitCodeFeatures(t *testing.T) (features []string) {
	t.Helper()
	ends := func(ctx context.Context, how, broker string, args ...string) {
		code, _, _ := compare(ctx, broker, args...)
		features = append(features, fmt.Sprintf("exit %d %s", code, how))
	}
	cluster, broker := startBroker(t)
	_, tooSmall := startBroker(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "100"}))
	_, withLogin := startBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "alice", "right"))
	t.Setenv(security.PasswordVariable, "wrong")
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()

	ends(t.Context(), "measured", broker)
	ends(t.Context(), "records failed", tooSmall)
	ends(t.Context(), "unknown flag", broker, "--no-such-flag")
	ends(t.Context(), "bad flag", broker, "--rate=0")
	ends(t.Context(), "bad file", broker, "--config", t.TempDir())
	ends(t.Context(), "login refused", withLogin, "--sasl-mechanism=PLAIN", "--sasl-username=alice")
	ends(t.Context(), "topic missing", broker, "--topic=missing")
	ends(interrupted, "interrupted", broker)
	cluster.Close()
	ends(t.Context(), "broker unreachable", broker)
	return append(features, fmt.Sprintf("exit %d no command", run(t.Context(), nil, io.Discard, io.Discard)))
}

var flagInHelp = regexp.MustCompile(`(?m)^  --?([\w-]+)( \w+)?`)

// flagFeatures lists the flags in a help text, and whether each takes a value.
func flagFeatures(command, help string) (features []string) {
	for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
		feature := fmt.Sprintf("flag %s --%s%s", command, match[1], match[2])
		features = append(features, strings.Replace(feature, " value", " string", 1)) // flag.Func takes any string too
	}
	return features
}

// jsonFeatures lists the path and type of each value that encoding/json writes
// for a type, and the fields that it never omits.
func jsonFeatures(path string, t reflect.Type) []string {
	is := func(kind string) []string { return []string{fmt.Sprintf("json %s %s", cmp.Or(path, "."), kind)} }
	switch zero, pointer := reflect.Zero(t), reflect.PointerTo(t); {
	case pointer.Implements(reflect.TypeFor[json.Marshaler]()):
		return is(t.String())
	case pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return is("string")
	case zero.CanInt(), zero.CanUint():
		return is("integer")
	case zero.CanFloat():
		return is("number")
	case t.Kind() == reflect.Slice:
		return jsonFeatures(path+"[]", t.Elem())
	case t.Kind() != reflect.Struct:
		return is(t.Kind().String())
	}
	var features []string
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch fieldPath := path + "." + cmp.Or(name, field.Name); {
		case field.Anonymous && name == "":
			features = append(features, jsonFeatures(path, field.Type)...)
		case !field.IsExported() || name == "-":
		case strings.Contains(options, "string"):
			features = append(features, jsonFeatures(fieldPath, reflect.TypeFor[string]())...)
		default:
			features = append(features, jsonFeatures(fieldPath, field.Type)...)
			if !strings.Contains(options, "omit") {
				features = append(features, "json "+fieldPath+" always present")
			}
		}
	}
	return features
}

func TestLossesAreFoundAndAdditionsPass(t *testing.T) {
	type before struct {
		Kept, Renamed, Retyped, Omitted int
	}
	type after struct {
		Kept, Added int64
		Renamed     int `json:"renamed"`
		Retyped     float64
		Omitted     int `json:",omitempty"`
	}
	assert.Equal(t,
		[]string{"json [].Renamed integer", "json [].Renamed always present", "json [].Retyped integer", "json [].Omitted always present"},
		lostFeatures(jsonFeatures("", reflect.TypeFor[[]before]()), jsonFeatures("", reflect.TypeFor[[]after]())))

	flags := func(numbers []string, switches ...string) []string {
		var help strings.Builder
		set := flag.NewFlagSet("c", flag.ContinueOnError)
		for _, name := range numbers {
			set.Int(name, 0, "")
		}
		for _, name := range switches {
			set.Bool(name, false, "")
		}
		require.ErrorIs(t, parseFlags(set, []string{"--help"}, &help), flag.ErrHelp)
		return flagFeatures("c", help.String())
	}
	assert.Equal(t, []string{"flag c --dropped", "flag c --retyped int"},
		lostFeatures(flags([]string{"kept", "retyped"}, "dropped"), flags([]string{"kept", "added"}, "retyped")))
}

package main

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
)

func describeMachine() string {
	text := fmt.Sprintf("%s/%s with %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if info, err := os.ReadFile("/proc/cpuinfo"); err == nil {
		if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
			text += " of " + string(model[1])
		}
	}
	if algorithm, err := os.ReadFile("/proc/sys/net/ipv4/tcp_congestion_control"); err == nil {
		text += fmt.Sprintf(" (TCP: %s)", strings.TrimSpace(string(algorithm)))
	}
	return text
}

// describeRevision names the commit that is measured. Only changes to Go files count, since a run changes the results.
func describeRevision(ctx context.Context) string {
	commit, err := exec.CommandContext(ctx, "git", "rev-parse", "--short", "HEAD").Output()
	if err != nil {
		return "unknown"
	}
	revision := strings.TrimSpace(string(commit))
	if exec.CommandContext(ctx, "git", "-C", "..", "diff", "--quiet", "HEAD", "--", "*.go").Run() != nil {
		revision += " with changes"
	}
	return revision
}

// describeVersions reads the peers' versions from the workers that were built.
func describeVersions(kafkaVersion string) string {
	peers := map[string]string{
		"github.com/IBM/sarama":                         "sarama",
		"github.com/twmb/franz-go":                      "franz-go",
		"github.com/confluentinc/confluent-kafka-go/v2": "confluent-kafka-go",
	}
	versions := []string{"Kafka and its Java client " + kafkaVersion, runtime.Version()}
	for _, worker := range []string{"golang", "oldsarama", "librdkafka"} {
		info, err := buildinfo.ReadFile(binary(worker))
		if err != nil {
			continue
		}
		for _, module := range info.Deps {
			if name, ok := peers[module.Path]; ok {
				versions = append(versions, name+" "+cmp.Or(module.Replace, module).Version)
			}
		}
	}
	return strings.Join(versions, ", ")
}

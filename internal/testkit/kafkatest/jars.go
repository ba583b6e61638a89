package kafkatest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const pom = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>saramapipe</groupId>
  <artifactId>jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>%s</dependencies>
</project>
`

// artifact is a Maven artifact.
type artifact struct{ group, name, version string }

func log4j2(name string) artifact { return artifact{"org.apache.logging.log4j", name, "2.25.5"} }

// fetchJars returns the cache directory with a Kafka release's jars. Kafka's
// artifacts bring no logging back end, and without one a broker dies without a word.
func fetchJars(ctx context.Context, version release) (string, error) {
	logging := []artifact{log4j2("log4j-api"), log4j2("log4j-core"), log4j2("log4j-slf4j-impl")}
	if version.usesLog4j1() {
		logging = []artifact{{"org.slf4j", "slf4j-reload4j", "1.7.36"}}
	}
	kafka := []artifact{{"org.apache.kafka", "kafka_2.13", string(version)}}
	return fetchArtifacts(ctx, "kafka-"+string(version), append(kafka, logging...)...)
}

// fetchArtifacts returns the named cache directory, with the artifacts and all that they need.
func fetchArtifacts(ctx context.Context, name string, artifacts ...artifact) (string, error) {
	// All take one lock, since two runs of Maven can corrupt the repository that they share.
	return cached(ctx, name, "download", func(scratch, output string) error {
		maven, err := exec.LookPath("mvn")
		if err != nil {
			return fmt.Errorf("fetching %s needs Maven: install it (apt install maven, or brew install maven): %w", name, err)
		}
		var dependencies strings.Builder
		for _, a := range artifacts {
			fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>",
				a.group, a.name, a.version)
		}
		if err := os.WriteFile(filepath.Join(scratch, "pom.xml"), fmt.Appendf(nil, pom, &dependencies), 0o644); err != nil {
			return err
		}
		download := exec.CommandContext(ctx, maven, "--batch-mode", "--quiet",
			"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+output)
		download.Dir = scratch
		if printed, err := download.CombinedOutput(); err != nil {
			return fmt.Errorf("fetch %s with Maven: %w\n%s", name, err, tail(string(printed)))
		}
		return nil
	})
}

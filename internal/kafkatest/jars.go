package kafkatest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// pom takes Kafka's version. Kafka's artifacts bring no logging back end, and
// without one a broker dies without a word.
const pom = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>saramapipe</groupId>
  <artifactId>kafka-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties><log4j.version>2.25.5</log4j.version></properties>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>%s</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-api</artifactId><version>${log4j.version}</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-core</artifactId><version>${log4j.version}</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId><version>${log4j.version}</version></dependency>
  </dependencies>
</project>
`

var releaseNumber = regexp.MustCompile(`^\d+(\.\d+)+$`)

// fetchJars returns the cache directory with a Kafka release's jars. It appears
// by a rename, so one that exists is complete.
func fetchJars(ctx context.Context, version string) (string, error) {
	if !releaseNumber.MatchString(version) {
		return "", fmt.Errorf("%q is not a Kafka version such as %s", version, DefaultVersion)
	}
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache := filepath.Join(userCache, "saramapipe")
	jars := filepath.Join(cache, "kafka-"+version)
	if exists(jars) {
		return jars, nil
	}

	maven, err := exec.LookPath("mvn")
	if err != nil {
		return "", fmt.Errorf("fetching Kafka needs Maven: install it (apt install maven, or brew install maven): %w", err)
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	staging, err := os.MkdirTemp(cache, "download-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	if err := os.WriteFile(filepath.Join(staging, "pom.xml"), fmt.Appendf(nil, pom, version), 0o644); err != nil {
		return "", err
	}
	download := exec.CommandContext(ctx, maven, "--batch-mode", "--quiet",
		"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars")
	download.Dir = staging
	if output, err := download.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch Kafka %s with Maven: %w\n%s", version, err, tail(string(output)))
	}
	// The rename also fails when another process has just won the race.
	if err := os.Rename(filepath.Join(staging, "jars"), jars); err != nil && !exists(jars) {
		return "", err
	}
	return jars, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

package kafkatest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// pom takes Kafka's version and a logging back end. Kafka's artifacts bring
// none, and without one a broker dies without a word.
const pom = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>saramapipe</groupId>
  <artifactId>kafka-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties><log4j.version>2.25.5</log4j.version></properties>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>%s</version></dependency>%s
  </dependencies>
</project>
`

const (
	log4j1 = `
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-reload4j</artifactId><version>1.7.36</version></dependency>`
	log4j2 = `
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-api</artifactId><version>${log4j.version}</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-core</artifactId><version>${log4j.version}</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId><version>${log4j.version}</version></dependency>`
)

// fetchJars returns the cache directory with a Kafka release's jars. It appears
// by a rename, so one that exists is complete.
func fetchJars(ctx context.Context, version release) (string, error) {
	userCache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache := filepath.Join(userCache, "saramapipe")
	jars := filepath.Join(cache, "kafka-"+string(version))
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
	// Two runs of Maven can corrupt the repository that they share.
	unlock, err := lockFile(ctx, filepath.Join(cache, "download.lock"))
	if err != nil {
		return "", fmt.Errorf("wait for another download of Kafka: %w", err)
	}
	defer unlock()
	if exists(jars) {
		return jars, nil
	}

	logging := log4j2
	if version.usesLog4j1() {
		logging = log4j1
	}
	staging, err := os.MkdirTemp(cache, "download-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	if err := os.WriteFile(filepath.Join(staging, "pom.xml"), fmt.Appendf(nil, pom, version, logging), 0o644); err != nil {
		return "", err
	}
	download := exec.CommandContext(ctx, maven, "--batch-mode", "--quiet",
		"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars")
	download.Dir = staging
	if output, err := download.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch Kafka %s with Maven: %w\n%s", version, err, tail(string(output)))
	}
	// Where files cannot be locked, another process may have won the race.
	if err := os.Rename(filepath.Join(staging, "jars"), jars); err != nil && !exists(jars) {
		return "", err
	}
	return jars, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

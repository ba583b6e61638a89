package kafkatest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
)

const (
	leastJava   = 17
	installJava = "install a JDK of version 17 or later (apt install default-jdk-headless, or brew install openjdk)"
)

var javaVersion = regexp.MustCompile(`version "(\d+)`)

// findJava returns the java of JAVA_HOME, or else of PATH, if it is new enough.
func findJava(ctx context.Context) (string, error) {
	java := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java = filepath.Join(home, "bin", "java")
	}
	banner, err := exec.CommandContext(ctx, java, "-version").CombinedOutput()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		return "", fmt.Errorf("real Kafka needs Java: %s: %w", installJava, err)
	}
	return java, checkJavaVersion(string(banner))
}

func checkJavaVersion(banner string) error {
	if match := javaVersion.FindStringSubmatch(banner); match != nil {
		if major, err := strconv.Atoi(match[1]); err == nil && major >= leastJava {
			return nil
		}
	}
	return fmt.Errorf("real Kafka needs a newer Java: %s; found:\n%s", installJava, banner)
}

// jvm is how Kafka's classes are run.
type jvm struct {
	java    string
	jars    string // a directory
	fullJIT bool
	options []string
}

// A node logs warnings, and the requests that its authorizer denies.
const log4j2Config = `rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
logger.denials.name=kafka.authorizer.logger
logger.denials.level=INFO
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c %m%n
`

// log4j1Config is the same for Kafka 3 and earlier.
const log4j1Config = `log4j.rootLogger=WARN, out
log4j.logger.kafka.authorizer.logger=INFO
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d %p %c %m%n
`

// quick returns the settings for a program that must only start soon.
func (j jvm) quick() jvm {
	j.fullJIT = false
	return j
}

func (j jvm) command(mainClass string, args ...string) *exec.Cmd {
	tuning := []string{"-Xms256m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
	if j.fullJIT { // as in Kafka's own start script
		tuning = []string{"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"}
	}
	cmd := exec.Command(j.java, append(tuning, j.options...)...)
	cmd.Args = append(cmd.Args,
		"-XX:-UsePerfData", // a killed JVM would leave a file behind
		"-Djava.awt.headless=true",
		"-Dorg.apache.logging.log4j.level=WARN",
		"-cp", filepath.Join(j.jars, "*"),
		mainClass)
	cmd.Args = append(cmd.Args, args...)
	return cmd
}

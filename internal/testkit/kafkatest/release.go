package kafkatest

import (
	"fmt"
	"regexp"
	"strconv"
)

// release is a well-formed version of Apache Kafka.
type release string

var releaseNumber = regexp.MustCompile(`^(\d{1,3})\.(\d{1,3})(\.\d+)+$`)

func parseRelease(version string) (release, error) {
	if !releaseNumber.MatchString(version) {
		return "", fmt.Errorf("%q is not a Kafka version such as %s", version, DefaultVersion)
	}
	return release(version), nil
}

func (r release) before(major, minor int) bool {
	parts := releaseNumber.FindStringSubmatch(string(r))
	ownMajor, _ := strconv.Atoi(parts[1]) // The pattern admits only small numbers.
	ownMinor, _ := strconv.Atoi(parts[2])
	return ownMajor < major || ownMajor == major && ownMinor < minor
}

// needsZooKeeper holds for the releases in which KRaft was a preview.
func (r release) needsZooKeeper() bool { return r.before(3, 3) }

// UsesZooKeeper reports whether [StartReal] gives a release a ZooKeeper.
func UsesZooKeeper(version string) bool {
	r, err := parseRelease(version)
	return err == nil && r.needsZooKeeper()
}

func (r release) usesLog4j1() bool { return r.before(4, 0) }

package protocol

import (
	"regexp"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	softwareName = "saramapipe"
	modulePath   = "github.com/saramapipe/saramapipe"
)

// APIVersionsRequest returns a request that names us as the client software (KIP-511).
func APIVersionsRequest(version int16) *kmsg.ApiVersionsRequest {
	request := kmsg.NewPtrApiVersionsRequest()
	request.Version, request.ClientSoftwareName, request.ClientSoftwareVersion = version, softwareName, softwareVersion()
	return request
}

var softwareVersion = sync.OnceValue(func() string {
	info, _ := debug.ReadBuildInfo() // nil if the binary has none
	return versionIn(info)
})

// versionIn returns our module's version as Kafka accepts it: letters, digits, dots and
// hyphens, with a letter or a digit at each end. It refuses the request otherwise.
func versionIn(info *debug.BuildInfo) string {
	if info != nil {
		for _, module := range append([]*debug.Module{&info.Main}, info.Deps...) {
			version := strings.Trim(regexp.MustCompile(`[^a-zA-Z0-9.-]`).ReplaceAllString(module.Version, "-"), ".-")
			if module.Path == modulePath && version != "" {
				return version
			}
		}
	}
	return "unknown"
}

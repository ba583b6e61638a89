package kafkatest

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
	"strings"
)

// KroxyliciousVersion is the release of the proxy that [RealOptions.Kroxylicious] runs.
const KroxyliciousVersion = "0.12.0"

//go:embed Kroxylicious.java
var kroxyliciousMain []byte

// startKroxylicious puts the proxy, with no filters, in front of the running nodes.
func (c *Cluster) startKroxylicious(ctx context.Context) error {
	jars, err := fetchArtifacts(ctx, "kroxylicious-"+KroxyliciousVersion,
		artifact{"io.kroxylicious", "kroxylicious-runtime", KroxyliciousVersion},
		log4j2("log4j-core"), log4j2("log4j-slf4j2-impl"))
	if err != nil {
		return err
	}
	source := filepath.Join(c.dir, "Kroxylicious.java")
	if err := os.WriteFile(source, kroxyliciousMain, 0o644); err != nil {
		return err
	}
	addrs := make([]string, 1+len(c.nodes)) // to bootstrap from, and then by node ID
	for i := range addrs {
		if addrs[i], err = freeAddr(); err != nil {
			return err
		}
	}
	proxy := jvm{java: c.jvm.java, jars: jars}.command(source, append([]string{strings.Join(c.addrs, ",")}, addrs...)...)
	return c.serveThrough(ctx, "Kroxylicious", proxy, addrs[1:]...)
}

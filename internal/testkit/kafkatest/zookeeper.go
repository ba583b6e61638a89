package kafkatest

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"time"
)

// zooKeeperTick is how much later than its timeout a session may expire.
const zooKeeperTick = 500 * time.Millisecond

// zooKeeperSession has a silent broker dropped when KRaft would drop it.
func zooKeeperSession(options RealOptions) time.Duration {
	for _, key := range []string{"zookeeper.session.timeout.ms", "broker.session.timeout.ms"} {
		if millis, err := strconv.Atoi(options.Properties[key]); err == nil {
			return time.Duration(millis) * time.Millisecond
		}
	}
	return 9 * time.Second
}

// startZooKeeper runs a lone server as node 0, and waits until it listens.
func (c *Cluster) startZooKeeper(ctx context.Context) error {
	addr, err := freeAddr()
	if err != nil {
		return err
	}
	node := &Node{Broker: Broker{Addr: addr}, dir: filepath.Join(c.dir, "zookeeper")}
	c.zooKeeper = node
	host, port, _ := net.SplitHostPort(addr) // It has just been listened on.
	err = node.configure(fmt.Sprintf(
		"dataDir=%s\nclientPortAddress=%s\nclientPort=%s\ntickTime=%d\nmaxSessionTimeout=%d\nadmin.enableServer=false\n"+
			"forceSync=no\npreAllocSize=1024\n",
		filepath.ToSlash(node.dataDir()), host, port, zooKeeperTick.Milliseconds(), waitTimeout.Milliseconds()))
	if err != nil {
		return err
	}
	server, err := node.launch(c.jvm.quick(), "org.apache.zookeeper.server.ZooKeeperServerMain", node.propertiesFile())
	if err != nil {
		return err
	}
	return node.explain("start ZooKeeper as", server.awaitListening(ctx, addr))
}

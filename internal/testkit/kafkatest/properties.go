package kafkatest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// endpoints are one node's listener addresses.
type endpoints struct {
	id                           int32
	client, internal, controller string
	internalAdvertised           string            // a relay, if not empty
	extra                        map[string]string // by listener name
}

func newLayout(nodes int, listeners map[string]string) ([]endpoints, error) {
	layout := make([]endpoints, nodes)
	for i := range layout {
		node := &layout[i]
		node.id = int32(i + 1)
		for _, addr := range []*string{&node.client, &node.internal, &node.controller} {
			var err error
			if *addr, err = freeAddr(); err != nil {
				return nil, err
			}
		}
		node.extra = map[string]string{}
		for name := range listeners {
			var err error
			if node.extra[name], err = freeAddr(); err != nil {
				return nil, err
			}
		}
	}
	return layout, nil
}

// brokerProperties returns the text of one node's configuration file. Without
// the address of a ZooKeeper, the nodes are their own controllers.
func brokerProperties(self endpoints, layout []endpoints, dataDir, zooKeeper string, options RealOptions) string {
	listeners := "CLIENT://" + self.client
	protocols := "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
	for name, protocol := range options.Listeners {
		listeners += fmt.Sprintf(",%s://%s", name, self.extra[name])
		protocols += fmt.Sprintf(",%s:%s", name, protocol)
	}
	replicas, majority := strconv.Itoa(len(layout)), strconv.Itoa(len(layout)/2+1)

	properties := map[string]string{
		"log.dirs":                       dataDir,
		"broker.rack":                    fmt.Sprint("rack-", self.id),
		"inter.broker.listener.name":     "INTERNAL",
		"listeners":                      listeners + ",INTERNAL://" + self.internal,
		"advertised.listeners":           listeners + ",INTERNAL://" + cmp.Or(self.internalAdvertised, self.internal),
		"listener.security.protocol.map": protocols,

		"default.replication.factor":               replicas,
		"min.insync.replicas":                      majority,
		"offsets.topic.replication.factor":         replicas,
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            majority,
		"transaction.state.log.num.partitions":     "1",

		// A transaction is aborted soon after its timeout, and not up to 10 s later.
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",

		// Topics appear, and leaders move, only when a test says so.
		"auto.create.topics.enable":    "false",
		"auto.leader.rebalance.enable": "false",

		"group.initial.rebalance.delay.ms": "0",
		"log.cleaner.dedupe.buffer.size":   "2097152", // otherwise 128 MiB of heap
		"log.segment.delete.delay.ms":      "1000",    // the data may be in memory
	}
	if zooKeeper == "" {
		var voters []string
		for _, node := range layout {
			voters = append(voters, fmt.Sprintf("%d@%s", node.id, node.controller))
		}
		properties["node.id"] = strconv.Itoa(int(self.id))
		properties["process.roles"] = "broker,controller"
		properties["controller.quorum.voters"] = strings.Join(voters, ",")
		properties["controller.listener.names"] = "CONTROLLER"
		properties["listeners"] += ",CONTROLLER://" + self.controller
	} else {
		properties["broker.id"] = strconv.Itoa(int(self.id))
		properties["zookeeper.connect"] = zooKeeper
		properties["zookeeper.connection.timeout.ms"] = strconv.FormatInt(waitTimeout.Milliseconds(), 10)
		properties["zookeeper.session.timeout.ms"] = strconv.FormatInt(zooKeeperSession(options).Milliseconds(), 10)
	}
	if options.ExpireProducers { // soon after their time, and not up to 10 minutes later
		properties["producer.id.expiration.check.interval.ms"] = "100"
	}
	if options.Routed != nil && self.id == 1 {
		options.Routed.addTo(properties)
	}
	maps.Copy(properties, options.Properties)

	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s=%s\n", key, strings.ReplaceAll(properties[key], `\`, `\\`))
	}
	return text.String()
}

package kafkatest

import (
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
}

func newLayout(nodes int) ([]endpoints, error) {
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
	}
	return layout, nil
}

// brokerProperties returns the text of one node's configuration file.
func brokerProperties(self endpoints, layout []endpoints, dataDir string, extra map[string]string) string {
	var voters []string
	for _, node := range layout {
		voters = append(voters, fmt.Sprintf("%d@%s", node.id, node.controller))
	}
	advertised := fmt.Sprintf("CLIENT://%s,INTERNAL://%s", self.client, self.internal)
	replicas, majority := strconv.Itoa(len(layout)), strconv.Itoa(len(layout)/2+1)

	properties := map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        strconv.Itoa(int(self.id)),
		"log.dirs":                       dataDir,
		"controller.quorum.voters":       strings.Join(voters, ","),
		"controller.listener.names":      "CONTROLLER",
		"inter.broker.listener.name":     "INTERNAL",
		"listeners":                      advertised + ",CONTROLLER://" + self.controller,
		"advertised.listeners":           advertised,
		"listener.security.protocol.map": "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",

		"default.replication.factor":               replicas,
		"min.insync.replicas":                      majority,
		"offsets.topic.replication.factor":         replicas,
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            majority,
		"transaction.state.log.num.partitions":     "1",

		// Topics appear, and leaders move, only when a test says so.
		"auto.create.topics.enable":    "false",
		"auto.leader.rebalance.enable": "false",

		"group.initial.rebalance.delay.ms": "0",
		"log.cleaner.dedupe.buffer.size":   "2097152", // otherwise 128 MiB of heap
		"log.segment.delete.delay.ms":      "1000",    // the data may be in memory
	}
	maps.Copy(properties, extra)

	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s=%s\n", key, strings.ReplaceAll(properties[key], `\`, `\\`))
	}
	return text.String()
}

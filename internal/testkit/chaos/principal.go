package main

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/audit"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

// principal is a user of the cluster. Each has a producer on every partition, and so is a
// second writer to the other.
type principal struct {
	user  string
	reads bool
}

var principals = []principal{{user: "read-write", reads: true}, {user: "write-only"}}

func users() (names []string) {
	for _, p := range principals {
		names = append(names, p.user)
	}
	return names
}

func (p principal) admit(ctx context.Context, cluster *kafkatest.Cluster, topic string) error {
	err := cluster.Grant(ctx, kafkatest.Permission{User: p.user, Topic: topic, Operation: kmsg.ACLOperationWrite})
	if err != nil || !p.reads {
		return err
	}
	return cluster.Grant(ctx, kafkatest.Permission{User: p.user, Topic: topic, Operation: kmsg.ACLOperationRead})
}

func (p principal) limits() audit.Limits {
	if p.reads {
		return audit.WithReadBack
	}
	return audit.WithoutReadBack
}

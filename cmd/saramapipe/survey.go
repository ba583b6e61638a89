package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
)

const (
	surveyTimeout = 20 * time.Second
	pings         = 4
)

// survey fills in the topic's leaders, their version, and whether the login may read. It writes
// nothing and creates no topic.
func (c *comparison) survey(ctx context.Context, r *report.Report) error {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	client, err := kgo.NewClient(append(c.security.ReaderOptions(), kgo.SeedBrokers(c.brokers...), kgo.WithContext(ctx))...)
	if err != nil {
		return failure{exitUsage, err}
	}
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return c.explain(err)
	}
	if r.Leaders, err = c.leaders(ctx, client); err != nil {
		return err
	}
	r.Versions.Kafka, r.ReadAccess = guessVersion(ctx, client.Broker(int(r.Leaders[0].ID))), readAccess(ctx, client, c.topic)
	return c.checkTransactionalID(ctx, client)
}

// checkTransactionalID spares each producer a hundred denied requests. Any other error is theirs to meet.
func (c *comparison) checkTransactionalID(ctx context.Context, client *kgo.Client) error {
	if c.transactionalID == "" {
		return nil
	}
	if errors.Is(kadm.NewClient(client).FindTxnCoordinators(ctx, c.transactionalID).Error(), kerr.TransactionalIDAuthorizationFailed) {
		return failure{exitDenied, fmt.Errorf("not authorized to use the transactional ID %q; "+
			"give a --transactional-id on which this login has WRITE, and which nothing else uses", c.transactionalID)}
	}
	return nil
}

// readAccess asks as the producer does, so that no broker logs a denial.
func readAccess(ctx context.Context, client *kgo.Client, topic string) report.ReadAccess {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &topic}}, true
	response, err := request.RequestWith(ctx, client)
	if err != nil || len(response.Topics) != 1 {
		return report.ReadUnknown
	}
	switch allowed := kadm.DecodeACLOperations(response.Topics[0].AuthorizedOperations); {
	case len(allowed) == 0:
		return report.ReadUnknown
	case slices.Contains(allowed, kadm.OpRead):
		return report.ReadAllowed
	}
	return report.ReadDenied
}

func guessVersion(ctx context.Context, broker *kgo.Broker) string {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "saramapipe-compare", "0" // A broker refuses empty ones.
	response, err := request.RequestWith(ctx, broker)
	if err != nil || response.ErrorCode != 0 {
		return "unknown"
	}
	return kversion.FromApiVersionsResponse(response).VersionGuess()
}

func (c *comparison) leaders(ctx context.Context, client *kgo.Client) ([]report.Leader, error) {
	admin := kadm.NewClient(client)
	metadata, err := admin.Metadata(ctx, c.topic)
	topic := metadata.Topics[c.topic]
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil, failure{exitDenied, fmt.Errorf("not authorized to use topic %q", c.topic)}
	case err != nil:
		return nil, c.explain(err)
	case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		return nil, failure{exitTopic, fmt.Errorf("topic %q does not exist; create it first", c.topic)}
	case topic.Err != nil:
		return nil, failure{exitTopic, fmt.Errorf("topic %q: %w", c.topic, topic.Err)}
	}

	led := map[int32]int{}
	for _, partition := range topic.Partitions {
		led[partition.Leader]++
	}
	brokers := slices.DeleteFunc(metadata.Brokers, func(broker kadm.BrokerDetail) bool { return led[broker.NodeID] == 0 })
	if len(brokers) == 0 {
		return nil, failure{exitTopic, fmt.Errorf("no partition of topic %q has a leader", c.topic)}
	}
	leaders, faults := make([]report.Leader, len(brokers)), make([]error, len(brokers))
	var probes sync.WaitGroup // Each takes about ten round trips, which in turn could outlast surveyTimeout.
	for i, broker := range brokers {
		probes.Go(func() {
			roundTrip, err := leastRoundTrip(ctx, client.Broker(int(broker.NodeID)))
			if err != nil {
				faults[i] = failure{exitUnreachable, fmt.Errorf("cannot reach broker %d, advertised as %s:%d: %w", broker.NodeID, broker.Host, broker.Port, err)}
				return
			}
			leaders[i] = report.Leader{
				ID: broker.NodeID, Partitions: led[broker.NodeID], RoundTripMS: report.Milliseconds(roundTrip), ReceiveBuffer: receiveBuffer(ctx, admin, broker.NodeID),
			}
		})
	}
	probes.Wait()
	return leaders, cmp.Or(faults...)
}

func leastRoundTrip(ctx context.Context, broker *kgo.Broker) (time.Duration, error) {
	least := surveyTimeout
	for range pings {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{} // nil would ask for all
		start := time.Now()
		if _, err := broker.Request(ctx, request); err != nil {
			return 0, err
		}
		least = min(least, time.Since(start))
	}
	return least, nil
}

func receiveBuffer(ctx context.Context, admin *kadm.Client, broker int32) int {
	resources, _ := admin.DescribeBrokerConfigs(ctx, broker) // many users may not; the report says so
	for _, resource := range resources {
		for _, config := range resource.Configs {
			if config.Key == "socket.receive.buffer.bytes" {
				size, _ := strconv.Atoi(config.MaybeValue())
				return size
			}
		}
	}
	return 0
}

// explain turns a failure to connect into one line and an exit code.
func (c *comparison) explain(err error) error {
	brokers := strings.Join(c.brokers, ",")
	untrusted := errors.As(err, new(*tls.CertificateVerificationError))
	misnamed := errors.As(err, new(x509.HostnameError))
	var network *net.OpError
	isNetwork := errors.As(err, &network)
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return failure{exitDenied, fmt.Errorf("%s refused %s", brokers, c.security.RefusedLogin())}
	case errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return failure{exitDenied, fmt.Errorf("%s does not offer SASL %s", brokers, c.security.Mechanism())}
	case misnamed:
		return failure{exitDenied, fmt.Errorf("the certificate of %s lacks that host as a subject alternative name, and a CN does not count; "+
			"reissue it, or set ssl.endpoint.identification.algorithm=none: %w", brokers, err)}
	case untrusted:
		return failure{exitDenied, fmt.Errorf("%s is not trusted (see --tls-ca): %w", brokers, err)}
	case isNetwork && network.Op == "dial", errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return failure{exitUnreachable, fmt.Errorf("cannot reach %s: %w", brokers, err)}
	default:
		return failure{exitDenied, fmt.Errorf("%s ended the connection; check the TLS and SASL settings and the password: %w", brokers, err)}
	}
}

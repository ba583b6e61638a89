package kafkatest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Password is that of all [RealOptions.Users].
const Password = "kafkatest"

const loginListener = "LOGIN"

// withUsers adds the listener and the authorizer that o.Users need.
func (o RealOptions) withUsers(zooKeeper bool) RealOptions {
	module := "org.apache.kafka.common.security.plain.PlainLoginModule required"
	for _, user := range o.Users {
		module += fmt.Sprintf(" user_%s=%q", user, Password)
	}
	properties := map[string]string{
		"sasl.enabled.mechanisms":                    "PLAIN",
		"listener.name.login.plain.sasl.jaas.config": module + ";",
		"authorizer.class.name":                      "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                                "User:ANONYMOUS",
	}
	if zooKeeper {
		properties["authorizer.class.name"] = "kafka.security.authorizer.AclAuthorizer"
	}
	listeners := map[string]string{loginListener: "SASL_PLAINTEXT"}
	maps.Copy(properties, o.Properties)
	maps.Copy(listeners, o.Listeners)
	o.Properties, o.Listeners = properties, listeners
	return o
}

// LoginAddr returns the address at which [RealOptions.Users] log in.
func (n *Node) LoginAddr() string { return n.ListenerAddr(loginListener) }

// LoginAddrs returns the addresses that [RealOptions.Users] bootstrap from.
func (c *Cluster) LoginAddrs() (addrs []string) {
	for _, node := range c.nodes {
		addrs = append(addrs, node.LoginAddr())
	}
	return addrs
}

// Permission lets one of [RealOptions.Users] do one thing with a topic.
type Permission struct {
	User, Topic string
	Operation   kmsg.ACLOperation
}

// Grant adds a permission, and waits until every node applies it.
func (c *Cluster) Grant(ctx context.Context, p Permission) error {
	request := kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: p.Topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + p.User, Host: "*", Operation: p.Operation, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}}
	err := c.changeOnEveryNode(ctx, func(ctx context.Context, cluster kmsg.Requestor) error {
		response, err := request.RequestWith(ctx, cluster)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Results[0].ErrorCode)
	}, p.isListed(true))
	if err != nil {
		return fmt.Errorf("grant %v: %w", p, err)
	}
	return nil
}

// Revoke removes a permission, and waits until no node applies it.
func (c *Cluster) Revoke(ctx context.Context, p Permission) error {
	request := kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: &p.Topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: kmsg.StringPtr("User:" + p.User), Operation: p.Operation, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}}
	err := c.changeOnEveryNode(ctx, func(ctx context.Context, cluster kmsg.Requestor) error {
		response, err := request.RequestWith(ctx, cluster)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Results[0].ErrorCode)
	}, p.isListed(false))
	if err != nil {
		return fmt.Errorf("revoke %v: %w", p, err)
	}
	return nil
}

func (p Permission) isListed(wanted bool) nodeCheck {
	return func(ctx context.Context, _ int32, node kmsg.Requestor) error {
		request := kmsg.DescribeACLsRequest{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: &p.Topic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: kmsg.StringPtr("User:" + p.User), Operation: p.Operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		}
		response, err := request.RequestWith(ctx, node)
		if err != nil {
			return err
		}
		if (len(response.Resources) > 0) != wanted {
			err = errors.New("its ACLs have not changed")
		}
		return cmp.Or(kerr.ErrorForCode(response.ErrorCode), err)
	}
}

// Denials returns what the nodes' authorizers have logged about a user's requests that they denied.
func (c *Cluster) Denials(user string) (lines []string, err error) {
	for _, node := range c.nodes {
		log, err := os.ReadFile(node.logFile())
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(log)) {
			if strings.Contains(line, "Principal = User:"+user+" is Denied") {
				lines = append(lines, strings.TrimSpace(line))
			}
		}
	}
	return lines, nil
}

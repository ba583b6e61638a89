package cluster

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/dial/socket"
)

// eventHubsDomain is that of Azure Event Hubs, for which sarama sets Version to 1.0.
const eventHubsDomain = ".servicebus.windows.net"

// Prepare checks a config and its seeds as sarama.NewClient does, with the same errors. It
// returns the seeds to dial, and a copy of the config with the changes that sarama would make.
func Prepare(ctx context.Context, addrs []string, user *sarama.Config) (seeds []string, _ *sarama.Config, err error) {
	copied := *user
	conf := &copied
	if err := conf.Validate(); err != nil {
		return nil, nil, err
	}
	if len(addrs) == 0 {
		return nil, nil, sarama.ConfigurationError("You must provide at least one broker address")
	}
	if strings.Contains(addrs[0], eventHubsDomain) && conf.Version.IsAtLeast(sarama.V1_1_0_0) {
		conf.Version = sarama.V1_0_0_0
		if err := conf.Validate(); err != nil {
			return nil, nil, err
		}
	}
	if conf.Net.ResolveCanonicalBootstrapServers {
		resolver := &net.Resolver{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			return socket.DialRaw(ctx, network, address, conf)
		}}
		addrs, err = canonicalSeeds(ctx, resolver, addrs)
	}
	return addrs, conf, err
}

// resolver is the methods of a net.Resolver.
type resolver interface {
	LookupHost(ctx context.Context, host string) ([]string, error)
	LookupAddr(ctx context.Context, ip string) ([]string, error)
}

// canonicalSeeds replaces each seed by the names that its IP addresses map back to, which
// are the ones that Kerberos knows the brokers by.
func canonicalSeeds(ctx context.Context, dns resolver, addrs []string) ([]string, error) {
	var seeds []string
	for _, addr := range addrs {
		host, port, err := net.SplitHostPort(addr)
		if err != nil {
			return nil, err
		}
		ips, err := dns.LookupHost(ctx, host)
		if err != nil {
			return nil, err
		}
		for _, ip := range ips {
			names, err := dns.LookupAddr(ctx, ip)
			if err != nil {
				return nil, err
			}
			name := ip
			if len(names) > 0 {
				name = strings.TrimSuffix(names[0], ".")
			}
			seeds = append(seeds, net.JoinHostPort(name, port))
		}
	}
	slices.Sort(seeds)
	return slices.Compact(seeds), nil
}

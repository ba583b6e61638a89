package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/internal/load"
)

var (
	brokerAddress = regexp.MustCompile(`^(?:\w+://)?((?:[\w.-]+|\[[\w:.%]+\]):\d{1,5})$`)
	topicName     = regexp.MustCompile(`^[\w.-]{1,249}$`)
)

// propertyFlags are the flags that override a key of the properties file.
var propertyFlags = []struct{ name, key, help string }{
	{"brokers", "bootstrap.servers", "host:port, separated by commas"},
	{"tls-ca", "ssl.ca.location", "PEM file of the authorities to trust; implies --tls"},
	{"tls-cert", "ssl.certificate.location", "PEM file of the client's certificate; implies --tls"},
	{"tls-key", "ssl.key.location", "PEM file of the client's key"},
	{"sasl-mechanism", "sasl.mechanism", "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512; not GSSAPI, OAUTHBEARER or AWS_MSK_IAM"},
	{"sasl-username", "sasl.username", "the password comes from --config or $" + passwordVariable},
	{"acks", "acks", "all (the default) or 1"},
	{"compression", "compression.type", "none (the default), gzip, snappy, lz4 or zstd"},
}

func newComparison(args []string, help io.Writer) (*comparison, error) {
	c := &comparison{stream: load.Stream{Rate: 2000, Size: 200, WarmUp: 2 * time.Second, Duration: 10 * time.Second}}
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	streamFlags(flags, &c.stream)
	flags.StringVar(&c.topic, "topic", "", "an existing topic, to which test records are written")
	flags.BoolVar(&c.verify, "verify", false, "read the whole topic back, and check every record")
	flags.BoolVar(&c.json, "json", false, "print JSON instead of the table")
	flags.StringVar(&c.htmlPath, "html", "", "also write a self-contained report to this file")
	path := flags.String("config", "", "a Kafka client.properties file")
	wantTLS := flags.Bool("tls", false, "connect with TLS")
	overrides := properties{}
	for _, f := range propertyFlags {
		flags.Func(f.name, f.help, func(value string) error { overrides[f.key] = value; return nil })
	}
	if err := parseFlags(flags, args, help); err != nil {
		return nil, err
	}
	if !topicName.MatchString(c.topic) {
		return nil, errors.New("--topic must name the topic to write test records to")
	}
	if err := checkStream(c.stream); err != nil {
		return nil, err
	}

	c.properties = properties{}
	if *path != "" {
		data, err := readSmallFile(*path)
		if err != nil {
			return nil, err
		}
		if c.properties, err = parseProperties(data); err != nil {
			return nil, fmt.Errorf("%s: %w", *path, err)
		}
	}
	maps.Copy(c.properties, overrides)
	if overrides["sasl.mechanism"] != "" {
		switch strings.ToUpper(c.properties["security.protocol"]) {
		case "", "PLAINTEXT":
			c.properties["security.protocol"] = "SASL_PLAINTEXT"
		case "SSL":
			c.properties["security.protocol"] = "SASL_SSL"
		}
	}
	var err error
	if c.brokers, err = parseBrokers(c.properties["bootstrap.servers"]); err != nil {
		return nil, err
	}
	*wantTLS = *wantTLS || overrides["ssl.ca.location"]+overrides["ssl.certificate.location"] != ""
	if c.security, err = newSecurity(c.properties, *wantTLS); err != nil {
		return nil, err
	}
	_, err = c.saramaConfig()
	return c, err
}

func parseBrokers(list string) ([]string, error) {
	invalid := errors.New("--brokers or bootstrap.servers must be host:port, separated by commas")
	var brokers []string
	for _, entry := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		match := brokerAddress.FindStringSubmatch(entry)
		if match == nil {
			return nil, invalid
		}
		brokers = append(brokers, match[1])
	}
	if brokers == nil {
		return nil, invalid
	}
	return brokers, nil
}

// saramaConfig returns a new config each time, so that the producers share no metrics.
func (c *comparison) saramaConfig() (*sarama.Config, error) {
	acks, acksErr := c.properties.oneOf("acks", "all", "-1", "1")
	codec, codecErr := c.properties.oneOf("compression.type", "none", "gzip", "snappy", "lz4", "zstd")
	idempotent, idempotentErr := c.properties.oneOf("enable.idempotence", "false", "true")
	if err := cmp.Or(acksErr, codecErr, idempotentErr); err != nil {
		return nil, err
	}
	linger, err := strconv.ParseUint(cmp.Or(c.properties["linger.ms"], "0"), 10, 16)
	if err != nil {
		return nil, errors.New("linger.ms must be a whole number from 0 to 65535")
	}

	cfg := sarama.NewConfig()
	c.security.applyTo(cfg)
	cfg.ClientID = cmp.Or(c.properties["client.id"], "saramapipe-compare")
	cfg.Metadata.AllowAutoTopicCreation, cfg.Metadata.Full = false, false
	cfg.Producer.Return.Successes = true
	cfg.Producer.Partitioner = sarama.NewRoundRobinPartitioner
	cfg.Producer.Flush.Frequency = time.Duration(linger) * time.Millisecond
	if acks != "1" {
		cfg.Producer.RequiredAcks = sarama.WaitForAll
	}
	if idempotent == "true" {
		cfg.Producer.Idempotent, cfg.Net.MaxOpenRequests = true, 1
	}
	if err := cfg.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return nil, err
	}
	return cfg, cfg.Validate()
}

package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/properties"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/security"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

var (
	brokerAddress = regexp.MustCompile(`^(?:\w+://)?((?:[\w.-]+|\[[\w:.%]+\]):(\d{1,5}))$`)
	tlsScheme     = regexp.MustCompile(`(?i)\b(SASL_)?SSL://`)
	topicName     = regexp.MustCompile(`^[\w.-]{1,249}$`)
)

// propertyFlags are the flags that override a key of the properties file.
var propertyFlags = []struct{ name, key, help string }{
	{"brokers", "bootstrap.servers", "host:port, separated by commas"},
	{"acks", "acks", "all (the default) or 1"},
	{"compression", "compression.type", compressionHelp},
	{"linger-ms", "linger.ms", "sarama's Producer.Flush.Frequency, in milliseconds (default 0)"},
}

// newComparison writes the help that is asked for to stdout, and lets a token's command write to stderr.
func newComparison(args []string, stdout, stderr io.Writer) (*comparison, error) {
	c := &comparison{stream: load.Stream{Rate: 2000, Size: 200, WarmUp: 2 * time.Second, Duration: 10 * time.Second}}
	flags := flag.NewFlagSet("compare", flag.ContinueOnError)
	streamFlags(flags, &c.stream)
	records := newRecordFlags(flags)
	secure := security.NewFlags(flags)
	c.tuningFlags(flags)
	c.sendingFlags(flags)
	flags.StringVar(&c.topic, "topic", "", "an existing topic, to which test records are written")
	flags.BoolVar(&c.verify, "verify", false, "read the whole topic back, and check every record")
	flags.BoolVar(&c.json, "json", false, "print JSON instead of the table")
	flags.StringVar(&c.htmlPath, "html", "", "also write a self-contained report to this file")
	prefer := flags.String("prefer", "Balanced,LowLatency,LowCost", "the preferences to try; the verdict is about the first")
	path := flags.String("config", "", "a Kafka client.properties file")
	overrides := properties.Properties{}
	for _, f := range propertyFlags {
		flags.Func(f.name, f.help, func(value string) error { overrides[f.key] = value; return nil })
	}
	if err := parseFlags(flags, args, stdout); err != nil {
		return nil, err
	}
	if !topicName.MatchString(c.topic) {
		return nil, errors.New("--topic must name the topic to write test records to")
	}
	var err error
	c.prefer, err = parsePreferences(*prefer)
	if err := cmp.Or(err, checkStream(c.stream), c.resolveTuning(), c.resolveSending(), checkPagePath(c.htmlPath, flags)); err != nil {
		return nil, err
	}

	p := properties.Properties{}
	if *path != "" {
		if p, err = properties.Read(*path); err != nil {
			return nil, fmt.Errorf("%s: %w", *path, err)
		}
	}
	maps.Copy(p, overrides)
	addressSaysTLS := tlsScheme.MatchString(p["bootstrap.servers"])
	if err := c.takeProducerProperties(p); err != nil {
		return nil, err
	}
	if c.security, err = security.New(p, *secure, stderr); err != nil {
		return nil, err
	}
	if addressSaysTLS && !c.security.UsesTLS() {
		return nil, errors.New("a broker's address says SSL, but TLS is off; add --tls, or set security.protocol to SSL or SASL_SSL")
	}
	if c.sample, err = records.sample(c.stream, c.settings.Compression); err != nil {
		return nil, err
	}
	c.stream.Size = c.sample.Size
	s := &c.settings
	s.Records, s.SampleRecords, s.Security = c.sample.Description, c.sample.Len(), c.security.String()
	s.Unused = p.Unused()
	s.WarmUpSeconds, s.DurationSeconds = c.stream.WarmUp.Seconds(), c.stream.Duration.Seconds()
	_, err = c.saramaConfig()
	return c, err
}

func checkPagePath(path string, flags *flag.FlagSet) error {
	page, _ := os.Stat(path) // If it fails, there is nothing to overwrite.
	for _, name := range []string{"sample", "config", "tls-ca", "tls-cert", "tls-key", "token-file"} {
		if input, err := os.Stat(flags.Lookup(name).Value.String()); err == nil && os.SameFile(page, input) {
			return fmt.Errorf("--html would overwrite the file of --%s", name)
		}
	}
	return nil
}

func (c *comparison) tuningFlags(flags *flag.FlagSet) {
	s := &c.settings
	flags.StringVar(&s.KafkaVersion, "kafka-version", sarama.DefaultVersion.String(), "sarama's Version")
	flags.BoolVar(&c.sticky, "sticky", true, "also try the sticky partitioner, if records have no key")
	flags.Float64Var(&s.MaxStored, "max-stored", 1.5, "recommend nothing that stores more than this many times sarama's bytes")
	flags.IntVar(&s.MaxInFlight, "max-in-flight", 0, "saramapipe's MaxInFlight")
	flags.IntVar(&s.Connections, "connections", 0, "saramapipe's Connections")
	flags.IntVar(&s.MaxBufferedBytes, "max-buffered-bytes", 0, "saramapipe's MaxBufferedBytes")
	flags.IntVar(&s.MaxRequestRate, "max-request-rate", 0, "saramapipe's MaxRequestRate")
	flags.BoolVar(&s.EarlyUploads, "early-uploads", false, "saramapipe's EarlyUploads")
}

func (c *comparison) resolveTuning() (err error) {
	// Below 2.3 the producer cannot read the log, and the report would say that it can.
	if c.version, err = sarama.ParseKafkaVersion(c.settings.KafkaVersion); err != nil || !c.version.IsAtLeast(sarama.V2_3_0_0) {
		return errors.New("--kafka-version must be 2.3.0 or later, with three numbers")
	}
	if most := c.settings.MaxStored; !(most >= 1) || math.IsInf(most, 1) {
		return errors.New("--max-stored must be a number from 1 up")
	}
	return pipeConfig(report.Setup{Name: report.Saramapipe}, c.settings.Tuning).Validate()
}

func (c *comparison) takeProducerProperties(p properties.Properties) (err error) {
	if c.brokers, err = parseBrokers(p.Take("bootstrap.servers")); err != nil {
		return err
	}
	c.clientID = cmp.Or(p.Take("client.id"), "saramapipe-compare")
	acks, acksErr := p.TakeOneOf("acks", "all", "-1", "1")
	codec, codecErr := p.TakeOneOf("compression.type", codecs...)
	idempotence := []string{"false", "true"}
	if c.transactionalID != "" {
		idempotence = []string{"true"}
	}
	idempotent, idempotentErr := p.TakeOneOf("enable.idempotence", idempotence...)
	if err := cmp.Or(acksErr, codecErr, idempotentErr); err != nil {
		return err
	}
	if idempotent == "true" && acks == "1" {
		return errors.New("enable.idempotence and --send transaction need acks=all")
	}
	linger, err := strconv.ParseFloat(cmp.Or(p.Take("linger.ms"), "0"), 64)
	if err != nil || !(linger >= 0 && linger <= math.MaxUint16) {
		return errors.New("linger.ms must be a number from 0 to 65535")
	}
	s := &c.settings
	s.Acks, s.Compression, s.Idempotent, s.LingerMS = strings.Replace(acks, "-1", "all", 1), codec, idempotent == "true", linger
	return nil
}

func parseBrokers(list string) ([]string, error) {
	invalid := errors.New("--brokers or bootstrap.servers must be host:port, separated by commas and without quotes or a comment")
	var brokers []string
	for _, entry := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		match := brokerAddress.FindStringSubmatch(entry)
		if match == nil {
			return nil, invalid
		}
		if _, err := strconv.ParseUint(match[2], 10, 16); err != nil {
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
	cfg := sarama.NewConfig()
	c.security.ApplyTo(cfg)
	cfg.ClientID, cfg.Version = c.clientID, c.version
	cfg.Metadata.AllowAutoTopicCreation, cfg.Metadata.Full = false, false
	cfg.Producer.Return.Successes = true
	cfg.Producer.Flush.Frequency = time.Duration(c.settings.LingerMS * float64(time.Millisecond))
	if c.settings.Acks == "all" {
		cfg.Producer.RequiredAcks = sarama.WaitForAll
	}
	cfg.Producer.Transaction.ID = c.transactionalID
	if c.settings.Idempotent {
		cfg.Producer.Idempotent, cfg.Net.MaxOpenRequests = true, 1
	}
	if err := cfg.Producer.Compression.UnmarshalText([]byte(c.settings.Compression)); err != nil {
		return nil, err
	}
	return cfg, cfg.Validate()
}

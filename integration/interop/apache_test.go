package interop_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
	"github.com/saramapipe/saramapipe/internal/testkit/kafkatest"
)

const brokerPrincipal = "kafka/127.0.0.1"

// apacheKafka is one real node with every listener and mechanism.
type apacheKafka struct {
	cluster  *kafkatest.Cluster
	kerberos kerberos
	// noKerberos skips or fails the tests that need it, and lets the others run.
	noKerberos error
}

type kerberos struct {
	kdc                                 *kafkatest.KDC
	brokerKeytab, userKeytab, userCache string
}

func startApacheKafka(ctx context.Context, version string) (*apacheKafka, error) {
	a := new(apacheKafka)
	if a.noKerberos = a.kerberos.start(ctx); harness.MaySkip(a.noKerberos) {
		fmt.Println("Skipping the Kerberos cases:", a.noKerberos)
	}
	options, err := a.options(version)
	if err == nil {
		a.cluster, err = kafkatest.StartReal(ctx, options)
	}
	if err == nil {
		err = a.addSCRAMUser(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, a.close())
	}
	return a, nil
}

func (k *kerberos) start(ctx context.Context) (err error) {
	if k.kdc, err = kafkatest.StartKDC(ctx); err != nil {
		return err
	}
	if k.brokerKeytab, err = k.kdc.AddPrincipal(ctx, brokerPrincipal, password); err != nil {
		return err
	}
	if k.userKeytab, err = k.kdc.AddPrincipal(ctx, user, password); err != nil {
		return err
	}
	k.userCache, err = k.kdc.LogIn(ctx, user)
	return err
}

func (a *apacheKafka) options(version string) (kafkatest.RealOptions, error) {
	properties, err := authority.kafkaProperties()
	options := kafkatest.RealOptions{Version: version, Properties: properties, Listeners: map[string]string{}}

	const security = "org.apache.kafka.common.security."
	modules := map[string]string{
		"PLAIN": fmt.Sprintf(`%splain.PlainLoginModule required user_%s=%q user_%s=%q;`,
			security, user, password, userWithoutID, password),
		"SCRAM-SHA-256": security + "scram.ScramLoginModule required;",
		"SCRAM-SHA-512": security + "scram.ScramLoginModule required;",
		// Without a callback handler of its own, Kafka takes unsigned tokens.
		"OAUTHBEARER": security + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
	}
	if a.noKerberos == nil {
		modules["GSSAPI"] = fmt.Sprintf(
			`com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab=%q principal="%s@%s";`,
			a.kerberos.brokerKeytab, brokerPrincipal, kafkatest.Realm)
		options.JVMOptions = []string{"-Djava.security.krb5.conf=" + a.kerberos.kdc.ConfigFile()}
	}
	properties["sasl.enabled.mechanisms"] = strings.Join(slices.Collect(maps.Keys(modules)), ",")
	properties["sasl.kerberos.service.name"] = "kafka"
	properties["num.network.threads"] = "1" // for each listener

	// Only what an ACL names is restricted, and only for userWithoutID.
	properties["allow.everyone.if.no.acl.found"] = "true"
	properties["super.users"] = fmt.Sprintf("User:ANONYMOUS;User:%[1]s;User:CN=%[1]s", user)
	if !kafkatest.UsesZooKeeper(version) {
		properties["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	}

	for _, l := range listeners {
		options.Listeners[l.name] = l.protocol()
		prefix := "listener.name." + strings.ToLower(l.name) + "."
		if l.clientCerts {
			properties[prefix+"ssl.client.auth"] = "required"
		}
		if l.sasl {
			properties[prefix+"connections.max.reauth.ms"] = l.sessionMillis()
			for mechanism, module := range modules {
				properties[prefix+strings.ToLower(mechanism)+".sasl.jaas.config"] = module
			}
		}
	}
	return options, err
}

// addSCRAMUser returns once the broker accepts the user, which it learns of late.
func (a *apacheKafka) addSCRAMUser(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, harness.TestTimeout)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(a.cluster.Addrs()...))
	if err != nil {
		return err
	}
	defer client.Close()

	auth := scram.Auth{User: user, Pass: password}
	for kind, mechanism := range map[kadm.ScramMechanism]sasl.Mechanism{
		kadm.ScramSha256: auth.AsSha256Mechanism(), kadm.ScramSha512: auth.AsSha512Mechanism(),
	} {
		credential := kadm.UpsertSCRAM{User: user, Password: password, Mechanism: kind, Iterations: 4096}
		altered, err := kadm.NewClient(client).AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{credential})
		if err = cmp.Or(err, altered.Error()); err == nil {
			err = a.awaitLogin(ctx, mechanism)
		}
		if err != nil {
			return fmt.Errorf("add a user for %v: %w", kind, err)
		}
	}
	return nil
}

func (a *apacheKafka) awaitLogin(ctx context.Context, mechanism sasl.Mechanism) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(a.cluster.Nodes()[0].ListenerAddr(saslOnly.name)), kgo.SASL(mechanism))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		if err := client.Ping(ctx); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(pollInterval)
	}
}

func (a *apacheKafka) close() error {
	var errs []error
	if a.cluster != nil {
		errs = append(errs, a.cluster.Close())
	}
	if a.kerberos.kdc != nil {
		errs = append(errs, a.kerberos.kdc.Close())
	}
	return errors.Join(errs...)
}

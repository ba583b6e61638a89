package interop_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"go.uber.org/goleak"

	"github.com/saramapipe/saramapipe/internal/kafkatest"
)

var (
	kafkaKind    = flag.String("kafka", "embedded", "embedded, or real: Apache Kafka on loopback")
	kafkaVersion = flag.String("kafka-version", kafkatest.DefaultVersion, "the release of Apache Kafka that -kafka=real starts")
)

var (
	authority *certificateAuthority
	apache    *apacheKafka // nil on the embedded broker
	logs      logWatch
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so the number of cores is too low a default.
	_ = flag.Set("test.parallel", "8")
	flag.Parse()
	sarama.Logger, sarama.DebugLogger = logs.logger(), logs.logger()
	sarama.PanicHandler = func(value any) {
		if value != plannedPanic {
			panic(value)
		}
	}
	if err := errors.Join(runSuite(m), logs.check()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	if authority, err = newCertificateAuthority(); err != nil {
		return err
	}
	switch *kafkaKind {
	case "embedded":
		m.Run()
	case "real":
		if apache, err = startApacheKafka(context.Background(), *kafkaVersion); err != nil {
			return err
		}
		m.Run()
		err = apache.close()
	default:
		return fmt.Errorf("-kafka is embedded or real, not %q", *kafkaKind)
	}

	// sarama's client sleeps between retries even when closed.
	leaks := errors.New("not looked for yet")
	for began := time.Now(); leaks != nil && time.Since(began) < 10*time.Second; {
		leaks = goleak.Find(goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
	}
	return errors.Join(err, leaks)
}

func needsApacheKafka(t *testing.T) {
	t.Helper()
	if apache == nil {
		t.Skip("needs Apache Kafka: run `make integration`")
	}
}

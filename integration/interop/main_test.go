package interop_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/IBM/sarama"

	"github.com/saramapipe/saramapipe/integration/internal/harness"
)

var (
	authority *certificateAuthority
	apache    *apacheKafka // nil on the embedded broker
	logs      logWatch
)

func TestMain(m *testing.M) {
	sarama.Logger, sarama.DebugLogger = logs.logger(), logs.logger()
	sarama.PanicHandler = func(value any) {
		if value != plannedPanic {
			panic(value)
		}
	}
	harness.Main(m, setUp, tearDown)
}

func setUp() (err error) {
	if broker := harness.Chosen(); broker != harness.Embedded && !harness.RealKafka() {
		return fmt.Errorf("this suite needs Apache Kafka's own listeners, and so cannot run on %s", broker)
	}
	if authority, err = newCertificateAuthority(); err == nil && harness.RealKafka() {
		apache, err = startApacheKafka(context.Background(), harness.KafkaVersion())
	}
	return err
}

func tearDown() (err error) {
	if apache != nil {
		err = apache.close()
	}
	return errors.Join(err, harness.FindLeaks(), logs.check())
}

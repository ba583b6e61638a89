package kafkatest

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"
)

const connectTimeout = 15 * time.Second

// BrokersFromEnv returns the comma-separated addresses in KAFKA_BROKERS, if any.
func BrokersFromEnv() []string {
	return strings.FieldsFunc(os.Getenv("KAFKA_BROKERS"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// Connect returns the user's own cluster, once it has answered. Closing it
// leaves the brokers running.
func Connect(ctx context.Context, addrs []string) (*Cluster, error) {
	admin, err := newWireAdmin(addrs, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := admin.brokers(ctx); err != nil {
		admin.close()
		return nil, fmt.Errorf("no Kafka cluster answers at %s: %w", strings.Join(addrs, ","), err)
	}
	return &Cluster{kind: External, addrs: addrs, admin: admin}, nil
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	// txnFeature decides which protocol a cluster offers: the second from level 2 on.
	txnFeature = "transaction.version"
	// The kinds of change that UpdateFeatures takes.
	upgrade, safeDowngrade = 1, 2
)

// offerTxnProtocol makes the cluster offer the first or the second protocol of
// transactions, so that every client meets the same. Otherwise it says why not.
func (l *lab) offerTxnProtocol(ctx context.Context, wanted int16) (skipped string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	offered, highest, err := l.kafka.txnProtocol(ctx)
	switch {
	case err != nil || offered == wanted:
		return "", err
	case wanted > highest:
		return "the second protocol of transactions needs Kafka 4.0", nil
	case l.brokers != "":
		return "the cluster offers the other protocol, and the benchmark changes " + txnFeature + " only on a broker of its own", nil
	}
	update := kadm.FeatureUpdate{Feature: txnFeature, MaxVersionLevel: wanted, UpgradeType: upgrade}
	if wanted < offered {
		update.UpgradeType = safeDowngrade
	}
	updated, err := l.kafka.admin.UpdateFeatures(ctx, false, update)
	for err = cmp.Or(err, updated.Error()); err == nil && offered != wanted; time.Sleep(100 * time.Millisecond) {
		offered, _, err = l.kafka.txnProtocol(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("set %s to %d: %w", txnFeature, wanted, err)
	}
	return "", nil
}

// txnProtocol returns the protocol that the cluster offers, and the highest that it could.
func (k *kafka) txnProtocol(ctx context.Context) (offered, highest int16, err error) {
	brokers, err := k.admin.ApiVersions(ctx)
	if err != nil {
		return 0, 0, err
	}
	offered, highest = 1, 1
	for _, broker := range brokers {
		if broker.Err != nil {
			return 0, 0, broker.Err
		}
		for _, feature := range broker.Raw().SupportedFeatures {
			if feature.Name == txnFeature && feature.MaxVersion >= 2 {
				highest = 2
			}
		}
		for _, feature := range broker.Raw().FinalizedFeatures {
			if feature.Name == txnFeature && feature.MaxVersionLevel >= 2 {
				offered = 2
			}
		}
	}
	return offered, highest, nil
}

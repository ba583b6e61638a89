package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/saramapipe/saramapipe/bench/internal/plan"
)

// alterQuota gives a client ID the quota, or takes it away.
func (k *kafka) alterQuota(ctx context.Context, clientID string, quota plan.Quota, remove bool) error {
	results, err := k.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &clientID}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: quota.Key, Value: quota.Value, Remove: remove}},
	}})
	for _, result := range results {
		err = cmp.Or(err, result.Err)
	}
	if err != nil {
		return fmt.Errorf("alter the quota %s of %s: %w", quota.Key, clientID, err)
	}
	return nil
}

package integration_test

import (
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/saramapipe/saramapipe"
)

// Only a real broker shows that a handshake under the old Version still lists the cluster's features.
func TestAnOldVersionIsNamedWhereTheClusterHasTheSecondProtocol(t *testing.T) {
	t.Parallel()
	needsOwnKafka(t)
	f := newTxnFixture(t, 1, txnVersions["newest"])
	offered := f.implicit()
	f.Conf.Version = sarama.V2_8_0_0
	f.link.SetRoundTrip(100 * time.Millisecond)
	f.start()

	named := func() bool {
		f.commitOne()
		return slices.ContainsFunc(f.Producer.Stats().Advice, func(a saramapipe.Advice) bool { return a.Setting == "Version" })
	}
	if offered {
		f.Poll("the advice", named)
		return
	}
	for range 12 { // more than one sample
		require.False(t, named())
	}
}

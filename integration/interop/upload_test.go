package interop_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The broker has to decrypt all but the last byte, and must not see that one early.
func TestUploadsOverTLS(t *testing.T) {
	t.Parallel()
	f := newFixture(t, serverTLS)
	f.UseWindow()
	f.start()
	bulk := f.NewBulk()
	bulk.KeepUntilReleased(8)
	bulk.Finish()
	assert.Zero(t, f.Producer.Stats().Retries)
}

// A login without a new connection is a renewal. Sessions that end under an upload are tested
// on the virtual clock: here the machine's load would decide whether uploads are worth keeping.
func TestUploadsOutlastSessions(t *testing.T) {
	t.Parallel()
	const connections = 4 // the first, and the spares of a trial
	f := newFixture(t, saslBulkTLS)
	v := f.logIn(withSCRAM512)
	link := f.UseWindow()
	f.Conf.Producer.Retry.Max = 1000
	f.start()
	bulk := f.NewBulk()
	bulk.KeepUntilReleased(1)
	bulk.KeepUntil("renewals", func() bool { return int(v.fetches.Load())-link.Stats().Accepted >= connections })
	bulk.KeepUntilReleased(8)
	bulk.Finish()
}

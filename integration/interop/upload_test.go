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

// A session here is not much longer than an upload, so some are renewed in time and some end under one.
func TestUploadsOutlastSessions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, saslBriefTLS)
	f.logIn(withSCRAM512)
	f.UseWindow()
	f.Conf.Producer.Retry.Max = 1000
	f.start()
	bulk := f.NewBulk()
	bulk.KeepUntilReleased(24)
	bulk.Finish()
	t.Logf("%+v", f.Producer.Stats())
}

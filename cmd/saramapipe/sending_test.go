package main

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/report"
	"github.com/saramapipe/saramapipe/cmd/saramapipe/internal/security"
)

func TestEachWayToSendIsMeasuredAndAudited(t *testing.T) {
	for _, want := range []report.Sending{{Send: "message", Callers: 200}, {Send: "batch", Callers: 1, Batch: 500}, {Send: "transaction", Callers: 1, Batch: 500}} {
		t.Run(want.Send, func(t *testing.T) {
			cluster, broker := startBroker(t)
			var commits atomic.Int32
			cluster.ControlKey(int16(kmsg.EndTxn), func(request kmsg.Request) (kmsg.Response, error, bool) {
				commits.Add(1)
				assert.NotEqual(t, "in-production", request.(*kmsg.EndTxnRequest).TransactionalID, "it would be fenced")
				return nil, nil, false
			})
			r, _ := compareJSON(t, broker, "--send", want.Send, "--prefer=Balanced", "--sticky=false", "--verify", "--config", saved(t, "transactional.id=in-production"))
			assert.Equal(t, want, r.Settings.Sending)
			assert.Equal(t, []string{"passed", "passed"}, []string{r.Producers[0].Audit, r.Producers[1].Audit})
			assert.Equal(t, want.Send == "transaction", commits.Load() > 0)
			assert.Equal(t, report.ReadAllowed, r.ReadAccess)
		})
	}
}

func TestALoginThatMayOnlyWriteIsToldSo(t *testing.T) {
	write := kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: "t", Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: kmsg.ACLOperationWrite, Allow: true}
	_, broker := startBroker(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "alice", "s3cret", write))
	t.Setenv(security.PasswordVariable, "s3cret")
	args := []string{"--sasl-mechanism=PLAIN", "--sasl-username=alice", "--prefer=Balanced", "--sticky=false"}
	code, stdout, stderr := compare(t.Context(), broker, args...)
	assert.Zero(t, code, stderr)
	assert.Contains(t, stdout, "This login may not read the topic, so saramapipe keeps at most five batches in flight")

	code, _, stderr = compare(t.Context(), broker, append(args, "--verify")...)
	assert.Equal(t, exitDenied, code)
	assert.Regexp(t, "^saramapipe: --verify needs READ", stderr)

	code, _, stderr = compare(t.Context(), broker, append(args, "--send=transaction")...)
	assert.Equal(t, exitDenied, code)
	assert.Regexp(t, "^saramapipe: not authorized to use the transactional ID .*--transactional-id.*\n$", stderr)
}

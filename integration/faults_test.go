package integration_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/saramapipe/saramapipe/internal/testkit/faultnet"
)

// fault picks batches as they are sent, and strikes their requests or the
// responses to them. Faults combine, and one that never strikes fails its test.
type fault struct {
	tap                   *wiretap
	origin                string
	matches               []match
	onRequest, onResponse effect
	release               func()

	lifted  bool
	strikes atomic.Int64
}

// effect is what a fault does to a frame.
type effect func(*frame)

// frame is a Produce request or response on its way through the faults.
type frame struct {
	t       *testing.T
	request *faultnet.Request
	picked  []attempt // by the fault that is striking

	wire   []byte
	edited *kmsg.ProduceResponse // a response's body, if a fault has changed it
	hold   <-chan struct{}
	cut    bool
}

func drop(fr *frame) { fr.wire = nil }
func cut(fr *frame)  { fr.wire, fr.cut = nil, true }

func (w *wiretap) onRequests(strike effect, matches ...match) *fault {
	return w.inject(&fault{matches: matches, onRequest: strike})
}

func (w *wiretap) onResponses(strike effect, matches ...match) *fault {
	return w.inject(&fault{matches: matches, onResponse: strike})
}

// holdRequests and holdResponses keep frames back until the fault is lifted.
func (w *wiretap) holdRequests(matches ...match) *fault {
	hold, release := newHold()
	return w.inject(&fault{matches: matches, onRequest: hold, release: release})
}

func (w *wiretap) holdResponses(matches ...match) *fault {
	hold, release := newHold()
	return w.inject(&fault{matches: matches, onResponse: hold, release: release})
}

func newHold() (hold effect, release func()) {
	released := make(chan struct{})
	return func(fr *frame) { fr.hold = released }, sync.OnceFunc(func() { close(released) })
}

// failAfterAppend lets the broker write the batches, and reports code instead.
func (w *wiretap) failAfterAppend(code sarama.KError, matches ...match) *fault {
	return w.inject(&fault{matches: matches, onResponse: report(code, 0)})
}

// refuse answers the batches with code, unwritten. It readdresses them to
// partitions that do not exist, which works on any broker and keeps the responses in order.
func (w *wiretap) refuse(code sarama.KError, matches ...match) *fault {
	const nowhere = 1 << 20
	readdress := func(fr *frame) {
		fr.editBatches(func(partition *kmsg.ProduceRequestTopicPartition) { partition.Partition += nowhere })
	}
	return w.inject(&fault{matches: matches, onRequest: readdress, onResponse: report(code, nowhere)})
}

// report sets the code of the picked batches, whose partitions the response gives shifted.
func report(code sarama.KError, shift int32) effect {
	return func(fr *frame) {
		fr.editResponse(func(response *kmsg.ProduceResponse) {
			for _, topic := range response.Topics {
				for i, original := range topic.Partitions {
					partition := original.Partition - shift
					if slices.ContainsFunc(fr.picked, func(a attempt) bool { return a.isFor(&topic, partition) }) {
						failed := kmsg.NewProduceResponseTopicPartition()
						failed.Partition, failed.ErrorCode, failed.BaseOffset = partition, int16(code), -1
						topic.Partitions[i] = failed
					}
				}
			}
		})
	}
}

// onOtherResponses strikes every response to a kind of request other than Produce.
func (w *wiretap) onOtherResponses(key kmsg.Key, strike faultnet.AnswerHook) *fault {
	f := &fault{}
	f.release = w.link.OnAnswer(func(answer *faultnet.Answer) faultnet.Verdict {
		if answer.Request.Key != key {
			return faultnet.Pass()
		}
		f.strikes.Add(1)
		return strike(answer)
	})
	return w.inject(f)
}

// holdMetadata keeps Metadata responses back until the fault is lifted.
func (w *wiretap) holdMetadata() *fault {
	released := make(chan struct{})
	f := w.onOtherResponses(kmsg.Metadata, func(*faultnet.Answer) faultnet.Verdict { return faultnet.Hold(released) })
	remove := f.release
	f.release = sync.OnceFunc(func() {
		remove()
		close(released)
	})
	return f
}

func (w *wiretap) refuseProducerIDs() *fault { //nolint:unparam // like every fault, it can be lifted
	return w.onOtherResponses(kmsg.InitProducerID, func(answer *faultnet.Answer) faultnet.Verdict {
		refusal := kmsg.NewPtrInitProducerIDResponse()
		refusal.ErrorCode = int16(sarama.ErrClusterAuthorizationFailed)
		return faultnet.Replace(answer.Encode(refusal))
	})
}

func (w *wiretap) inject(f *fault) *fault {
	_, file, line, _ := runtime.Caller(2)
	f.tap, f.origin = w, fmt.Sprintf("%s:%d", filepath.Base(file), line)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = append(w.faults, f)
	return f
}

func (w *wiretap) checkFaultsFired() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range w.faults {
		assert.Positive(w.t, f.strikes.Load(), "the fault from %s never struck", f.origin)
	}
}

// await waits until the fault has struck count times: responses if it strikes
// those, otherwise requests.
func (f *fault) await(count int) {
	f.tap.t.Helper()
	f.tap.awaitWire("the fault from "+f.origin, func() bool { return f.strikes.Load() >= int64(count) })
}

// lift lets go of what the fault holds, and spares the requests to come.
func (f *fault) lift() {
	f.tap.mu.Lock()
	f.lifted = true
	f.tap.mu.Unlock()
	if f.release != nil {
		f.release()
	}
}

func (f *fault) pick(attempts []*attempt) (picked []attempt) {
	for _, a := range attempts {
		if !f.lifted && matchesAll(*a, f.matches) {
			picked = append(picked, *a)
		}
	}
	return picked
}

func (f *fault) strikeRequest(fr *frame) {
	if f.onRequest == nil {
		return
	}
	f.onRequest(fr)
	if f.onResponse == nil {
		f.strikes.Add(1)
	}
}

func (f *fault) strikeResponse(fr *frame) {
	if f.onResponse != nil {
		f.onResponse(fr)
		f.strikes.Add(1)
	}
}

func (fr *frame) editRequest(edit func(*kmsg.ProduceRequest)) {
	request := *fr.request
	request.Wire = slices.Clone(fr.wire)
	body, err := request.Decode()
	if assert.NoError(fr.t, err) {
		edit(body.(*kmsg.ProduceRequest))
		fr.wire = request.Encode(body)
	}
}

// editBatches edits the picked batches of a request.
func (fr *frame) editBatches(edit func(*kmsg.ProduceRequestTopicPartition)) {
	fr.editRequest(func(request *kmsg.ProduceRequest) {
		for _, topic := range request.Topics {
			name := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for i, partition := range topic.Partitions {
				if slices.ContainsFunc(fr.picked, func(a attempt) bool { return a.isFor(&name, partition.Partition) }) {
					edit(&topic.Partitions[i])
				}
			}
		}
	})
}

func (fr *frame) editResponse(edit func(*kmsg.ProduceResponse)) {
	answer := faultnet.Answer{Request: fr.request, Wire: fr.wire}
	body, err := answer.Decode()
	if assert.NoError(fr.t, err) {
		fr.edited = body.(*kmsg.ProduceResponse)
		edit(fr.edited)
		fr.wire = answer.Encode(body)
	}
}

func (fr *frame) verdict() faultnet.Verdict {
	verdict := faultnet.Replace(fr.wire).After(fr.hold)
	if fr.cut {
		return verdict.ThenCut()
	}
	return verdict
}

package engine_test

import (
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

// fixedWindow is a [flow.Controller] with a window that never changes, and no other limit.
type fixedWindow int

func (f fixedWindow) CanSend(q flow.Queue, _ mono.Time) (flow.Hold, mono.Time) {
	if q.Requests >= int(f) {
		return flow.HoldBroker, 0
	}
	return flow.HoldNone, 0
}

func (fixedWindow) Plan(flow.Queue, mono.Time) flow.Plan {
	return flow.Plan{MaxBytes: math.MaxInt, MaxBatches: math.MaxInt, Prefer: flow.LowLatency}
}

func (f fixedWindow) Snapshot(mono.Time) flow.Snapshot { return flow.Snapshot{Window: int(f)} }

func (fixedWindow) OnSent(flow.Queue, flow.Plan, mono.Time) flow.Token { return flow.Token{} }
func (fixedWindow) OnResponse(flow.Token, time.Duration, mono.Time)    {}
func (fixedWindow) OnThrottle(mono.Time)                               {}
func (fixedWindow) OnLoss(flow.Token, mono.Time)                       {}
func (fixedWindow) OnShared(flow.Snapshot, float64)                    {}
func (fixedWindow) IsTooLate(int, mono.Time, mono.Time) bool           { return false }
func (fixedWindow) OnTooLate(mono.Time)                                {}
func (fixedWindow) BaseRTT() time.Duration                             { return 0 }

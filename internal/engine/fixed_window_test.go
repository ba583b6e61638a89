package engine_test

import (
	"math"
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
)

// fixedWindow is a [flow.Controller] with a window that never changes, and no other limit.
type fixedWindow int

func (f fixedWindow) CanSend(q flow.Queue, _ time.Time) (flow.Hold, time.Time) {
	if q.Requests >= int(f) {
		return flow.HoldBroker, time.Time{}
	}
	return flow.HoldNone, time.Time{}
}

func (fixedWindow) Plan(flow.Queue, time.Time) flow.Plan {
	return flow.Plan{MaxBytes: math.MaxInt, MaxBatches: math.MaxInt, Prefer: flow.LowLatency}
}

func (f fixedWindow) Snapshot(time.Time) flow.Snapshot { return flow.Snapshot{Window: int(f)} }

func (fixedWindow) OnSent(flow.Queue, flow.Plan, time.Time) flow.Token { return flow.Token{} }
func (fixedWindow) OnResponse(flow.Token, time.Duration, time.Time)    {}
func (fixedWindow) OnThrottle(time.Time)                               {}
func (fixedWindow) OnLoss(flow.Token, time.Time)                       {}
func (fixedWindow) OnShared(flow.Snapshot, float64)                    {}
func (fixedWindow) IsTooLate(flow.Queue, time.Time, time.Time) bool    { return false }
func (fixedWindow) OnTooLate()                                         {}
func (fixedWindow) BaseRTT() time.Duration                             { return 0 }

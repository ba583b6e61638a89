package flow_test

import (
	"time"

	"github.com/saramapipe/saramapipe/internal/engine/flow"
	"github.com/saramapipe/saramapipe/internal/syncx/mono"
)

const (
	ms           = time.Millisecond
	step         = 100 * time.Microsecond
	roundTrip    = 80 * ms
	requestBytes = 1 << 20
)

// path is a pacer on a virtual clock, with a link and a broker that serves one request at a time.
// Package sweep has the whole engine on richer ones.
type path struct {
	*flow.Pacer
	now                mono.Time
	handshake, travel  time.Duration
	service            time.Duration
	flushEvery         time.Duration // 0 unless the broker holds its responses for a timer
	bytesPerSecond     float64       // 0 for no limit
	late               bool          // records keep failing for DeliveryTimeout
	inFlight           []request
	served             mono.Time
	bytes              int
	sent, pairs, alone int           // requests in the latest run
	mostWait           time.Duration // of those, behind one another
}

type request struct {
	token flow.Token
	bytes int
	due   mono.Time
}

func newPath(prefer flow.Prefer, adjust ...func(*flow.Params)) *path {
	params := flow.Params{Prefer: prefer, MaxInFlight: 32, OpenRequests: 5, RequestBytes: requestBytes, RequestTimeout: 30 * time.Second}
	for _, f := range adjust {
		f(&params)
	}
	return &path{Pacer: flow.NewPacer(params), now: mono.Start, handshake: roundTrip, travel: roundTrip}
}

// run offers a request like q at every step, and ends just after one has been sent.
func (p *path) run(q flow.Queue, length time.Duration) *path {
	p.sent, p.pairs, p.alone, p.mostWait = 0, 0, 0, 0
	for end := p.now.Add(length); ; p.now = p.now.Add(step) {
		p.answer()
		if hold, _ := p.CanSend(p.queue(q), p.now); hold == flow.HoldNone {
			if p.send(q); p.now.After(end) {
				return p
			}
		}
	}
}

// idle sends nothing, until everything is answered.
func (p *path) idle() {
	for ; len(p.inFlight) > 0; p.now = p.now.Add(step) {
		p.answer()
	}
}

func (p *path) queue(q flow.Queue) flow.Queue {
	q.Requests, q.Bytes = len(p.inFlight), p.bytes
	return q
}

func (p *path) send(q flow.Queue) {
	if p.late {
		p.OnTooLate(p.now)
	}
	plan := p.Plan(p.queue(q), p.now)
	if p.sent++; plan.BeginsPair {
		p.pairs++
	}
	if len(p.inFlight) == 0 {
		p.alone++
	}
	wait, service := max(p.served.Sub(p.now), 0), p.service
	if p.bytesPerSecond > 0 {
		service += time.Duration(float64(q.NextBytes) / p.bytesPerSecond * float64(time.Second))
	}
	p.served, p.mostWait, p.bytes = p.now.Add(wait+service), max(p.mostWait, wait), p.bytes+q.NextBytes
	due := p.served.Add(p.travel)
	if p.flushEvery > 0 {
		due = due.Add(p.flushEvery - due.Sub(mono.Start)%p.flushEvery)
	}
	p.inFlight = append(p.inFlight, request{bytes: q.NextBytes, due: due})
	p.inFlight[len(p.inFlight)-1].token = p.OnSent(p.queue(q), plan, p.now)
}

func (p *path) answer() {
	for len(p.inFlight) > 0 && !p.inFlight[0].due.After(p.now) {
		r := p.inFlight[0]
		p.inFlight, p.bytes = p.inFlight[1:], p.bytes-r.bytes
		p.OnResponse(r.token, p.handshake, p.now)
	}
}

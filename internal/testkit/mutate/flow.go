package main

const (
	scaler     = "engine/flow/scaler.go"
	sample     = "engine/flow/sample.go"
	width      = "engine/flow/width.go"
	pacer      = "engine/flow/pacer.go"
	backlog    = "engine/flow/backlog.go"
	service    = "engine/flow/service.go"
	link       = "engine/flow/link.go"
	roundTrips = "engine/flow/roundtrips.go"
)

// flowMutants have to be caught by the tests of package flow.
var flowMutants = []mutant{
	{"pacer: any delay that stands is ours", []edit{
		{pacer, "min(max(p.roundTrips.excess(), s), maxBackoff*s)", "max(p.roundTrips.excess(), s)"}}},
	{"pacer: the window is spent before a stall ends", []edit{
		{pacer, "min(p.unqueued()/requests,", "min(0,"}}},
	{"pacer: one pause slows the requests for long", []edit{
		{pacer, "min(p.unqueued()/requests, scale(rtt, slight))", "p.unqueued()/requests"}}},
	{"link: a stall passes for our queue", []edit{
		{backlog, "p.link.maxBytes(p.unqueued(),", "p.link.maxBytes(p.BaseRTT(),"}}},
	{"link: our own bytes pass for a stall", []edit{
		{backlog, "- p.link.transferTime(t.size)", ""}}},
	{"link: a stall may be as long as the timeout", []edit{
		{backlog, "min(max(late, 0), Horizon(p.params.RequestTimeout)/linkGain)", "max(late, 0)"}}},
	{"pacer: one request takes every partition on a narrow link", []edit{
		{pacer, "(q.Batches + shares - 1) / shares", "q.Batches + shares"}}},
	{"pacer: partitions are shared out to a broker close by", []edit{
		{pacer, "p.path() <= MinGap || ", ""}}},
	{"pacer: no request waits for the broker to be free", []edit{
		{pacer, "free.After(due)", "false"}}},
	{"pacer: the slightest path is worth a second request", []edit{
		{pacer, "float64(p.serviceTime())-slight", "float64(p.serviceTime())"}}},
	{"pacer: sarama's requests queue at any broker", []edit{
		{pacer, "!p.losesNoTime(q, now)", "true"}}},
	{"pacer: sarama's requests take every partition along", []edit{
		{pacer, "plan.IdleOnly = q.IdleBytes > 0 &&", "plan.IdleOnly = false &&"}}},
	{"pacer: sarama's requests wait for a response", []edit{
		{pacer, "saramaWould && p.window() > 1", "false"}}},
	{"pacer: a full request of small batches is held", []edit{
		{pacer, "q.IdleBytes >= p.params.RequestBytes", "false"}}},
	{"pacer: an uneven service passes for the path", []edit{
		{pacer, "path-travel >= s", "path >= travel"}}},
	{"link: each bit of room is filled", []edit{
		{backlog, "min(q.IdleBytes, p.params.RequestBytes, limit/2)", "min(q.IdleBytes, 0)"}}},
	{"pacer: LowCost merges requests at any cost", []edit{
		{pacer, "return q.isDense() && p.isServiceSlight()", "return q.isDense()"}}},
	{"service: no pair is sent", []edit{
		{pacer, "p.service.wait <= 0", "false"}}},
	{"service: pairs grow no rarer", []edit{
		{pacer, "p.service.wait = p.service.interval", "p.service.wait = pairStep"}}},
	{"service: pairs go on while requests go one at a time", []edit{
		{pacer, "p.window() == 1)", "false)"}}},
	{"service: an old time stands for ever", []edit{
		{service, "min(s.measured, pairStep*most)", "s.measured + 0"}}},
	{"link: a light load measures capacity", []edit{
		{backlog, "return t.bytes >= LargeBatchBytes &&", "return t.bytes >= 0 &&"}}},
	{"link: our own queue passes for the route", []edit{
		{roundTrips, "backlog && r.base.value > 0", "false"}}},
	{"link: a backlog hides a longer route for ever", []edit{
		{backlog, "p.link.saturated && now", "false && now"}}},
	{"link: a rate stands for ever", []edit{
		{link, "now.Sub(l.rateAt) > linkMemory", "false"}}},
	{"link: a forecast fails the first record", []edit{
		{backlog, "p.link.overloaded && p.link.backlog", "p.link.backlog"}}},
	{"link: a light load's rate fails records", []edit{
		{backlog, "p.link.overloaded && p.link.backlog", "p.link.overloaded"}}},
	{"link: an overload outlasts any silence", []edit{
		{pacer, "now.Sub(p.lateAt) < linkMemory", "true"}}},
	{"link: an overload never ends", []edit{
		{link, "l.overloaded && l.backlog", "l.overloaded || false"}}},
	{"scaler: any load is a backlog", []edit{
		{sample, "2*s.Backlogged > s.Span", "s.Span > 0"}}},
	{"scaler: a window that is opening is measured", []edit{
		{scaler, "sample.rate() >= 2*previous", "previous == 0"}}},
	{"scaler: any gain is enough", []edit{
		{scaler, "minGain*trial.before.rate()", "trial.before.rate()"}}},
	{"scaler: a trial that falls behind goes on", []edit{
		{scaler, "s.lead < -widthStep*margin", "false"}}},
	{"scaler: a share of a common queue counts as a gain", []edit{
		{sample, "min(max(size, speed), 1)", "max(min(size, speed, 1), 1)"}}},
	{"scaler: the next step is held to the rate before the last", []edit{
		{scaler, "s.widen(trial.promised,", "s.widen(trial.before,"}}},
	{"scaler: failed trials grow no rarer", []edit{
		{scaler, "s.holdoff *= 2", ""}}},
	{"scaler: a measured rate stands for ever", []edit{
		{scaler, "needless.Before(s.staleAt)", "true"}}},
	{"scaler: an old measurement takes back every step", []edit{
		{scaler, "stale && w.Spares > 0", "stale"}}},
	{"scaler: a least round trip stands for ever", []edit{
		{width, "l.least, l.next, l.began = l.next, rtt, now", "l.began = now"}}},
	{"scaler: one slow request sets the round trip", []edit{
		{width, "l.began = l.next, rtt, now", "l.began = rtt, rtt, now"}}},
}

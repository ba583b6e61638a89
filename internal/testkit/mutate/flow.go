package main

const (
	scaler = "engine/flow/scaler.go"
	sample = "engine/flow/sample.go"
	width  = "engine/flow/width.go"
)

// flowMutants have to be caught by the tests of package flow.
var flowMutants = []mutant{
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

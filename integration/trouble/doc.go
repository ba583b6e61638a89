// Package trouble holds the test that saramapipe is never worse than sarama while a
// cluster is in trouble. Seeded schedules of faults and retry settings run through
// both producers, on a model cluster and a virtual clock.
//
//	go -C integration test ./trouble -seeds 5000               # more schedules
//	go -C integration test ./trouble -run /^17$ -all-phases -v # one, with its figures
package trouble

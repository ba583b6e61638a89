package worker

import (
	"cmp"
	"sync"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

// fleet is several clients, among which the slots are dealt in turn.
type fleet []Client

// fleetOf makes a job's Producers. Some clients connect as they are made, so all are made at once.
func fleetOf(connect Connect) Connect {
	return func(j job.Job, records []load.Record, done Done) (Client, error) {
		clients := make(fleet, j.Producers)
		errs := make([]error, len(clients))
		var connecting sync.WaitGroup
		for i := range clients {
			var own []load.Record
			for slot := i; slot < len(records); slot += len(clients) {
				own = append(own, records[slot])
			}
			connecting.Go(func() {
				clients[i], errs[i] = connect(j, own, func(slot int, err error) { done(slot*len(clients)+i, err) })
			})
		}
		connecting.Wait()
		return clients, cmp.Or(errs...)
	}
}

func (f fleet) Send(slot int, partition int32) { f[slot%len(f)].Send(slot/len(f), partition) }

func (f fleet) Requests() (sum int64, at time.Time) {
	for _, client := range f {
		var requests int64
		requests, at = client.Requests()
		sum += requests
	}
	return sum, at
}

// Command golang is the worker for the clients that are written in Go.
package main

import (
	"fmt"

	"github.com/saramapipe/saramapipe/bench/internal/job"
	"github.com/saramapipe/saramapipe/bench/internal/worker"
	"github.com/saramapipe/saramapipe/internal/testkit/load"
)

func main() {
	worker.Main(func(j job.Job, records []load.Record, done worker.Done) (worker.Client, error) {
		switch j.Library {
		case job.Saramapipe, job.Sarama:
			return connectSarama(j, records, done)
		case job.FranzGo:
			return connectFranz(j, records, done)
		default:
			return nil, fmt.Errorf("%q is not a Go client", j.Library)
		}
	})
}

package plan

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

var oursGapless = Client{"saramapipe-gapless", job.Settings{Library: job.Saramapipe, Core: true, Gapless: true}}

// outbox is a relay that sends a page of rows, flushes, and takes the next page.
func outbox(spread time.Duration) Row {
	row := Row{
		Name:    "outbox",
		Title:   "An outbox: pages of 200 rows of 200 B, 70 ms, 12 partitions",
		Load:    job.Load{Partitions: 12, Size: 200, Group: 200, Spread: spread, WarmUp: 300 * ms},
		Phases:  steady(70 * ms),
		Clients: []Client{oursGapless, franz},
		Runs:    3,
		Targets: []Target{{Figure: RecordRate, Limit: 1, Rivals: onlyFranz, Text: "no slower than franz-go"}},
	}
	row.Phases[0].Length = time.Second
	if spread > 0 {
		row.Name += "-spaced"
		row.Title += fmt.Sprintf(", each page read over %d ms", spread.Milliseconds())
	}
	return row
}

func outboxInTransaction(spread time.Duration) Row {
	row := outbox(spread)
	row.Name += "-txn"
	row.Title += ", in a transaction, `transaction.version` 2"
	row.TxnProtocol, row.Load.Transactional, row.Clients[0] = 2, true, Ours
	return row
}

func likeStrict(figure Figure) Target {
	return Target{Figure: figure, Limit: 1 + Noise, Against: oursCore, Text: fmt.Sprintf("%s at most %v times that under Strict", figure, 1+Noise)}
}

func gaplessLatency() Row {
	row := paced("gapless-70ms-12p", "70 ms, Gapless against Strict", 70*ms, 12, likeStrict(P99))
	row.Clients, row.Phases[0].Length = []Client{oursGapless, oursCore}, time.Second
	return row
}

func gaplessCPU() Row {
	return cpu("gapless-cpu", "core `Producer`, Gapless against Strict", 12, []Client{oursGapless, oursCore}, likeStrict(CPU))
}

package plan

import (
	"fmt"
	"time"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

// exactlyOnce is the producer's part of a loop that consumes, transforms and produces.
func exactlyOnce(protocol int16) Row {
	row := transactions(protocol)
	row.Name = fmt.Sprint("exactly-once-v", protocol)
	row.Title = fmt.Sprintf("Transactions of 100 records over 10 ms and one consumed offset, 70 ms, 12 partitions, `transaction.version` %d", protocol)
	row.Load.Spread, row.Load.Offset, row.Load.TxnProtocol = 10*ms, true, protocol
	row.Phases[0].Length = 2 * time.Second
	row.Clients, row.Once = []Client{Ours, Sarama, franz, Java}, []Client{Sarama}
	row.Targets = []Target{{Figure: RecordRate, Limit: 1.3, Rivals: []job.Library{job.FranzGo, job.Java}, Text: "1.3 times as many a second as franz-go and Java"}}
	return row
}

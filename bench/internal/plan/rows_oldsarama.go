package plan

import (
	"slices"

	"github.com/saramapipe/saramapipe/bench/internal/job"
)

var oldSarama = Client{string(job.OldSarama), job.Settings{Library: job.OldSarama}}

// oldSaramaRows show what a program gains that comes from that version.
var oldSaramaRows = []string{"latency-70ms-12p", "sync-64", "bulk-1p", "no-read-bulk-1p", "packets-12p"}

// withOldSarama adds that peer to its rows, with a target of its own.
func withOldSarama(rows []Row) []Row {
	for i := range rows {
		row := &rows[i]
		if !slices.Contains(oldSaramaRows, row.Name) {
			continue
		}
		for j, target := range row.Targets {
			if slices.Equal(target.Rivals, anyPeer) {
				row.Targets[j].Rivals = append(slices.Clone(anyPeer), job.OldSarama)
			}
		}
		target := Target{Figure: RecordRate, Limit: 1, Rivals: []job.Library{job.OldSarama}, Text: "no slower than sarama 1.46"}
		if row.Load.Rate > 0 {
			target.Figure = P99
		}
		row.Clients, row.Targets = append(row.Clients, oldSarama), append(row.Targets, target)
		if row.Path == Packets { // TCP's window sets its rate, in a long run
			row.Once = append(row.Once, oldSarama)
		}
	}
	return rows
}

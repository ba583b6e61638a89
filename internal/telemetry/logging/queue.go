package logging

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// foldPeriod is how often the count of a line's repeats is logged.
	foldPeriod = 10 * time.Second
	// maxQueued bounds the lines that wait for a slow handler.
	maxQueued = 1000
)

// queue hands lines to write, in order, on a goroutine that runs while there are any.
type queue struct {
	write func(slog.Record)

	mu      sync.Mutex // guards the fields below, and is not held across write
	folder  folder
	timer   *time.Timer // set while the folder remembers anything
	records []slog.Record
	dropped int
	writing chan struct{} // set while the goroutine runs, which closes it
}

func newQueue(write func(slog.Record)) *queue { return &queue{write: write} }

func (q *queue) add(id identity, record slog.Record) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.folder.add(id, record) {
		q.pushLocked(record)
	}
	if q.timer == nil {
		q.timer = time.AfterFunc(foldPeriod, q.endPeriod)
	}
}

func (q *queue) endPeriod() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.timer == nil { // A flush came first.
		return
	}
	q.pushLocked(q.folder.summaries()...)
	if len(q.folder.folds) == 0 {
		q.timer = nil
	} else {
		q.timer.Reset(foldPeriod)
	}
}

func (q *queue) flush() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.timer != nil {
		q.timer.Stop()
	}
	q.pushLocked(q.folder.summaries()...)
	q.folder, q.timer = folder{}, nil
	if q.writing == nil {
		return closed()
	}
	return q.writing
}

func closed() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}

func (q *queue) pushLocked(records ...slog.Record) {
	room := min(len(records), maxQueued-len(q.records))
	q.records, q.dropped = append(q.records, records[:room]...), q.dropped+len(records)-room
	if q.writing == nil && len(q.records) > 0 {
		q.writing = make(chan struct{})
		go q.run()
	}
}

func (q *queue) run() {
	for records := q.take(); len(records) > 0; records = q.take() {
		for _, record := range records {
			q.write(record)
		}
	}
}

// take returns the waiting lines. If there are none, the goroutine must end.
func (q *queue) take() (records []slog.Record) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if records, q.records = q.records, nil; q.dropped > 0 {
		note := slog.NewRecord(time.Now(), slog.LevelWarn, "the log is too slow, and lines were dropped", 0)
		note.AddAttrs(slog.Int("lines", q.dropped))
		records, q.dropped = append(records, note), 0
	}
	if len(records) == 0 {
		close(q.writing)
		q.writing = nil
	}
	return records
}

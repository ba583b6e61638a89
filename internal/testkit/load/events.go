package load

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"
)

// Record is the content of a Kafka record.
type Record struct{ Key, Value []byte }

// EventSize is about how many bytes the value of an event has.
const EventSize = 330

// Events makes the JSON of a web shop's page views, keyed by user. Unlike noise,
// such records compress far better in a large batch than in a small one, so they
// show what small batches cost.
type Events struct {
	random *rand.Rand
	at     time.Time
}

type event struct {
	ID        string `json:"event_id"`
	Type      string `json:"event_type"`
	Timestamp string `json:"timestamp"`
	User      string `json:"user_id"`
	Service   string `json:"service"`
	Region    string `json:"region"`
	Path      string `json:"path"`
	Status    int    `json:"status"`
	Duration  int    `json:"duration_ms"`
	UserAgent string `json:"user_agent"`
}

var (
	eventTypes = []string{"page_view", "page_view", "page_view", "add_to_cart", "search", "checkout"}
	regions    = []string{"eu-west-1", "us-east-1", "us-west-2", "ap-south-1"}
	statuses   = []int{200, 200, 200, 200, 200, 200, 304, 404}
	userAgents = []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/126.0 Safari/537.36",
		"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 Safari/605.1.15",
		"Mozilla/5.0 (Linux; Android 14) AppleWebKit/537.36 Chrome/126.0 Mobile Safari/537.36",
	}
)

// NewEvents returns a source of events, the same on every run.
func NewEvents() *Events {
	return &Events{random: rand.New(rand.NewChaCha8([32]byte{})), at: time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)}
}

// Next returns the next event, in memory of its own.
func (e *Events) Next() Record {
	e.at = e.at.Add(time.Duration(e.random.Int64N(int64(400 * time.Microsecond))))
	user := fmt.Sprintf("user-%06d", e.random.IntN(1_000_000))
	value, _ := json.Marshal(event{ // strings and numbers cannot fail
		ID:        fmt.Sprintf("%016x", e.random.Uint64()),
		Type:      pick(e.random, eventTypes),
		Timestamp: e.at.Format("2006-01-02T15:04:05.000Z"),
		User:      user,
		Service:   "storefront",
		Region:    pick(e.random, regions),
		Path:      fmt.Sprintf("/api/v2/products/%d", e.random.IntN(10_000)),
		Status:    pick(e.random, statuses),
		Duration:  int(40 * e.random.ExpFloat64()),
		UserAgent: pick(e.random, userAgents),
	})
	return Record{Key: []byte(user), Value: value}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

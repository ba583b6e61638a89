package flow

import "time"

// Prefer is what latency may cost.
type Prefer uint8

// The preferences.
const (
	Balanced   Prefer = iota // requests and batches are priced
	LowLatency               // neither is
	LowCost                  // no more of either than sarama sends
)

// Params are a controller's settings.
type Params struct {
	Prefer Prefer
	// MaxInFlight is the ceiling of the window, in requests.
	MaxInFlight int
	// OpenRequests is how many requests sarama would keep in flight.
	OpenRequests int
	// Rationed says that the user limits the requests in a second.
	Rationed bool
	// RequestBytes is the size of a full request.
	RequestBytes int
	// RequestTimeout is the time within which a request has to be answered, and
	// DeliveryTimeout, unless zero, the same for a record.
	RequestTimeout, DeliveryTimeout time.Duration
}

const (
	// requestPrice is the waiting, summed over records and counted in round trips, that
	// one request is worth. A gap g makes rate*g/2 records wait at any time, for 1/g
	// requests a second, so the cheapest gap is sqrt(2*requestPrice*rtt/rate). At 5,000
	// a second that is 4.5 ms on a round trip of 20 ms, and 8.4 ms on one of 70 ms. On
	// Kafka, shorter gaps cost far more broker CPU than they save time.
	requestPrice = 2.5
	// minPricedRequests, per round trip, keeps a thin stream's gap within a quarter of it.
	minPricedRequests = 4
	// MinGap is about the least that a timer can wait.
	MinGap = time.Millisecond

	// storedBound is the aim for stored bytes, as a multiple of sarama's. It lies
	// below the promised 1.5 by the error of the estimate.
	storedBound = 1.4
	// sizeMemory is how long a measured stored size stands, since data changes.
	sizeMemory = time.Minute

	// quotaMemory is how long a throttle keeps a connection at LowCost. Kafka
	// averages use over 11 s, so a throttle comes far too late to steer by.
	quotaMemory = 5 * time.Minute

	// denseRecords is the mean number of records in a batch from which next to no
	// partition (e^-8) misses a request, so that one request can serve them all.
	denseRecords = 8
	// peakMemory is how long the largest number of unanswered records is remembered.
	peakMemory = time.Second

	// meanWeight is that of a new value in a moving average, as in TCP's.
	meanWeight = 1.0 / 8
	// slight is the share of a time that is not worth acting on.
	slight = 1.0 / 8
	// pairStep is the fewest requests between two pairs, and the factor by which that grows while
	// pairs agree. The service time follows about that many of them.
	pairStep = 4
	// maxPairInterval keeps the requests that wait behind a pair out of the 99th percentile.
	maxPairInterval = 512
	// maxBackoff is the longest gap that a standing delay can bring about, in service times.
	maxBackoff = 4
	// sizeEffect is the multiple of the least service time beyond which a request's size explains it.
	sizeEffect = 3
	// maxShares is the most requests that the partitions are dealt to, where size explains it. That is
	// sarama's default number in flight.
	maxShares = 5

	// linkMemory is how long a base round trip, a stall and a delivery rate stand at most, as in BBR.
	linkMemory = 10 * time.Second
	// linkGain is the bytes in flight as a multiple of delivery rate times the round trip
	// without our queue. It is also the growth per round trip while the link has room.
	linkGain = 3
	// timeoutShare is the part of a timeout within which the bytes in flight are to
	// clear, so that a link can slow down by that factor before a request expires.
	timeoutShare = 4
)

// Horizon is the time within which the bytes in flight are to clear, under a timeout.
func Horizon(timeout time.Duration) time.Duration { return timeout / timeoutShare }

// The scaler's numbers.
const (
	// widthStep is the factor of one step. Moving a partition means draining it, so few
	// large steps beat many small ones.
	widthStep = 4
	// minGain is the least rise of the delivery rate that is worth more connections.
	minGain = 1.2
	// minSample is the shortest time over which a delivery rate is measured.
	minSample = 250 * time.Millisecond
	// minWindowTime is above a broker's time to append a full batch. One that takes less says nothing of the window.
	minWindowTime = 20 * time.Millisecond
	// MinHold is how long a step must have been needless to be taken back, and the least wait
	// after one that has failed or was refused.
	MinHold = 30 * time.Second
	// maxHoldoff is the longest such wait, and the longest that a measurement stands.
	maxHoldoff = 10 * time.Minute
	// LargeBatchBytes is Java's batch.size, and about TCP's initial window. Smaller batches
	// cost a broker by their number, and no window holds them up.
	LargeBatchBytes = 16 << 10
)

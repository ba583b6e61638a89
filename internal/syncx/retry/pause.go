package retry

import "time"

// ShortPause keeps dials or lookups from spinning where no backoff spaces them.
const ShortPause = 5 * time.Millisecond

// PauseLimit returns the limit of an [Exponential] between dials or lookups that, jitter
// included, is over before the backoff of a retry is: sarama has no other pause. What a
// BackoffFunc will return is not known, so it gets [ShortPause].
func PauseLimit(backoff time.Duration, backoffFunc BackoffFunc) time.Duration {
	if backoffFunc != nil {
		return ShortPause
	}
	return min(max(time.Duration(float64(backoff)/(1+jitter)), ShortPause), time.Second)
}

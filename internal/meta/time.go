package meta

import (
	"math"
	"time"
)

// Time is an event time or a watermark, in nanoseconds from 2^63 before 1970, so
// that the zero Time is before every instant. A watermark promises that no good
// tuple is still to come with an earlier time.
type Time uint64

// The ends of time. Instants outside the years 1678 to 2262 are moved to just inside them.
const (
	NoTime    Time = 0
	EndOfTime Time = math.MaxUint64

	unixEpoch Time = 1 << 63
)

// TimeOf returns an instant as a Time.
func TimeOf(t time.Time) Time { return UnixTime(int64(t.Sub(time.Unix(0, 0)))) }

// UnixTime returns the Time that is so many nanoseconds from 1970.
func UnixTime(nanoseconds int64) Time { return unixEpoch.Add(time.Duration(nanoseconds)) }

// Std returns the instant in UTC, or the zero time.Time for NoTime.
func (t Time) Std() time.Time {
	if t == NoTime {
		return time.Time{}
	}
	return time.Unix(0, int64(t-unixEpoch)).UTC()
}

// Add returns t+d, but never NoTime or EndOfTime.
func (t Time) Add(d time.Duration) Time {
	sum := t + Time(d)
	switch {
	case d < 0 && sum > t, sum == NoTime && d <= 0:
		return NoTime + 1
	case d > 0 && sum < t, sum == EndOfTime:
		return EndOfTime - 1
	}
	return sum
}

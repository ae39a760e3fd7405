package driver

import (
	"math"
	"time"
)

// Time is a time on the database's clock, in microseconds since 1970. Zero means none.
//
// In a [Change] or a [Query], a negative Time counts from the moment of the call: it is [Now] plus
// a number of microseconds. The store resolves it, so stored times are never negative.
type Time int64

const (
	// Now is the moment of the call that carries it.
	Now Time = -1 << 62
	// Never comes after every other time.
	Never Time = math.MaxInt64
)

// TimeOf converts t, which must be after 1970 or the zero time.
func TimeOf(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMicro())
}

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Resolve returns the time that t stands for in a call made at now.
func (t Time) Resolve(now Time) Time {
	if t < 0 {
		return now + (t - Now)
	}
	return t
}

// Sub returns the span from earlier to t. It is never negative, and never more than 200 years.
func (t Time) Sub(earlier Time) time.Duration {
	const longest = Time(200 * 365 * 24 * time.Hour / time.Microsecond)
	return time.Duration(min(max(t-earlier, 0), longest)) * time.Microsecond
}

// UTC converts a stored time. Zero gives the zero time.
func (t Time) UTC() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// Minute returns the number of whole minutes from 1970 to a stored time.
func (t Time) Minute() int64 { return int64(t) / time.Minute.Microseconds() }

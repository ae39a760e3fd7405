package cron

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

const secondsPerDay = 24 * 60 * 60

// Schedule is a parsed expression in a time zone. It is safe for concurrent use.
type Schedule struct {
	text     string
	location *time.Location
	every    time.Duration // Set for "@every", which needs nothing below.

	seconds, minutes, hours uint64 // One bit for each value that matches.
	dates                   calendar
	repeats                 bool // It fires again in an hour that the clock shows twice.
	lastDay                 atomic.Pointer[int64]
}

// String returns the expression.
func (s *Schedule) String() string { return s.text }

// Location returns the time zone.
func (s *Schedule) Location() *time.Location { return s.location }

// Next returns the first time that s fires strictly after the given one, in the schedule's zone.
// For "@every" that is one interval later.
//
// When the clock jumps forward, the times that it skips fire once, at the jump. When it goes back, a
// fixed time fires only the first time that it is shown. A schedule for every hour just follows the
// clock in both cases, and one with a star, range or step in its minutes fires in both passes too.
func (s *Schedule) Next(after time.Time) time.Time {
	if s.every > 0 {
		return after.Add(s.every).In(s.location)
	}
	// Within one period of the zone the clock is linear, so search period by period.
	for from := after.Unix() + 1; ; {
		period := periodAt(from, s.location)
		earliest := from + period.offset
		skipped := period.jump > 0 && from == period.start && s.hours != allHours
		if skipped || period.jump < 0 && !s.repeats {
			// Go on from what the clock showed before it was set.
			if before := period.start + period.offset - period.jump; skipped || before > earliest {
				earliest = before
			}
		}
		reading, ok := s.nextReading(earliest)
		if !ok {
			return time.Time{}
		}
		if next := max(reading-period.offset, from); next < period.end {
			return time.Unix(next, 0).In(s.location)
		}
		from = period.end
	}
}

// period is a stretch of Unix seconds in which a zone keeps one offset.
type period struct {
	start, end int64
	offset     int64
	jump       int64 // How far the clock was set forward at start; 0 if that was too long ago to matter.
}

func periodAt(unix int64, location *time.Location) period {
	at := time.Unix(unix, 0).In(location)
	_, offset := at.Zone()
	start, end := at.ZoneBounds()
	p := period{start: start.Unix(), end: math.MaxInt64, offset: int64(offset)}
	if !end.IsZero() {
		// On the last day of a leap year, ZoneBounds can report an end that has passed.
		p.end = end.Unix()
		if p.end <= unix {
			p.end += secondsPerDay
		}
	}
	if !start.IsZero() && unix-p.start <= secondsPerDay {
		_, before := start.Add(-time.Second).Zone()
		p.jump = int64(offset - before)
	}
	return p
}

// nextReading returns the first matching clock reading at or after from. Readings count seconds as Unix time does in UTC.
func (s *Schedule) nextReading(from int64) (int64, bool) {
	today := from - (from%secondsPerDay+secondsPerDay)%secondsPerDay
	day, ok := s.nextDay(today)
	if ok && day == today {
		if second, found := s.nextTimeOfDay(int(from - today)); found {
			return today + int64(second), true
		}
		day, ok = s.nextDay(today + secondsPerDay)
	}
	first, _ := s.nextTimeOfDay(0)
	return day + int64(first), ok
}

// nextDay returns the first matching midnight at or after the given one.
// It remembers its answer, because a walk over many ticks asks about the same day again and again.
func (s *Schedule) nextDay(midnight int64) (int64, bool) {
	if last := s.lastDay.Load(); last != nil && *last == midnight {
		return midnight, true
	}
	next := s.dates.next(time.Unix(midnight-1, 0).UTC())
	if next.IsZero() {
		return 0, false
	}
	s.lastDay.Store(new(next.Unix()))
	return next.Unix(), true
}

// These take a reading of the clock apart.
const secondsInMinute, minutesInHour = 60, 60

func (s *Schedule) nextTimeOfDay(from int) (int, bool) {
	hour, minute, second := from/secondsInMinute/minutesInHour, from/secondsInMinute%minutesInHour, from%secondsInMinute
	for h := nextBit(s.hours, hour); h < 24; h = nextBit(s.hours, h+1) {
		if h > hour {
			minute, second = 0, 0
		}
		for m := nextBit(s.minutes, minute); m < 60; m = nextBit(s.minutes, m+1) {
			if m > minute {
				second = 0
			}
			if sec := nextBit(s.seconds, second); sec < secondsInMinute {
				return h*3600 + m*60 + sec, true
			}
		}
	}
	return 0, false
}

// nextBit returns the lowest set bit at or above from, or 64.
func nextBit(set uint64, from int) int { return bits.TrailingZeros64(set >> from << from) }

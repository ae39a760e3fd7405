package cron

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

// The library reads the two day fields. This file holds the forms that it lacks or misreads.

var (
	lastOfWeekday = regexp.MustCompile(`^(\d|[a-z]{3})l$`)        // This matches "5L" and "FRIL".
	weekdayRange  = regexp.MustCompile(`^(\w+)-(\w+)/(\d{1,2})$`) // This matches "SAT-MON/2".
	nearLastDay   = regexp.MustCompile(`^l-(\d{1,2})w$`)          // This matches "L-2W".

	weekdayNames = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
)

// dayFields is what the day fields say beyond what the library is given.
type dayFields struct {
	either      bool  // A date needs to match only one of the two fields.
	offsets     []int // The numbers in items like "L-2W".
	onlyOffsets bool  // The day of month has nothing else.
}

// readDayFields takes an expression in lower case, and returns it in the library's terms.
func readDayFields(text string) (_ string, days dayFields, err error) {
	fields := strings.Fields(text)
	monthDays, weekdays := &fields[len(fields)-3], &fields[len(fields)-1]
	days.either = !hasStar(*monthDays) && !hasStar(*weekdays)
	*weekdays = rewriteWeekdays(*weekdays)
	*monthDays, days.offsets, err = cutNearLastDays(*monthDays)
	if *monthDays == "" {
		*monthDays = "1" // The library needs a value, which newCalendar takes out again.
		days.onlyOffsets = true
	}
	return strings.Join(fields, " "), days, err
}

// hasStar is Unix cron's test for a day field that does not count as restricted. It is true of "*/2" too.
func hasStar(field string) bool { return strings.ContainsAny(field, "*?") }

// rewriteWeekdays puts a day-of-week field, in lower case, in the library's terms.
func rewriteWeekdays(field string) string {
	items := strings.Split(field, ",")
	for i, item := range items {
		items[i] = expandWrappingRange(lastOfWeekday.ReplaceAllString(item, "${1}#l"))
	}
	return strings.Join(items, ",")
}

// expandWrappingRange lists the days of a stepped range that passes Sunday, which the library counts twice: as 7 and as 0.
func expandWrappingRange(item string) string {
	match := weekdayRange.FindStringSubmatch(item)
	if match == nil {
		return item
	}
	first, last := weekdayNumber(match[1]), weekdayNumber(match[2])
	step, _ := strconv.Atoi(match[3]) // The pattern has matched only a number that fits.
	if last < 0 || first <= last || step == 0 {
		return item
	}
	var days []string
	for day := first; day <= last+7; day += step {
		days = append(days, strconv.Itoa(day%7))
	}
	return strings.Join(days, ",")
}

// weekdayNumber returns -1 for what is no day of the week.
func weekdayNumber(text string) int {
	if len(text) == 1 {
		return strings.Index("01234567", text)
	}
	return slices.Index(weekdayNames, text)
}

// No month has a day that is further than longestOffset from its last.
const longestOffset = 30

// cutNearLastDays takes the items like "L-2W" out of a day-of-month field, and returns their offsets.
func cutNearLastDays(field string) (rest string, offsets []int, _ error) {
	var others []string
	for item := range strings.SplitSeq(field, ",") {
		match := nearLastDay.FindStringSubmatch(item)
		if match == nil {
			others = append(others, item)
			continue
		}
		offset, _ := strconv.Atoi(match[1]) // The pattern has matched only a number that fits.
		if offset > longestOffset {
			return "", nil, fmt.Errorf("%q is before the start of any month; count back at most 30 days", item)
		}
		offsets = append(offsets, offset)
	}
	return strings.Join(others, ","), offsets, nil
}

// calendar finds the dates of a schedule, as midnights in UTC.
type calendar struct {
	plain   *gocron.SpecSchedule // All but the items like "L-2W". Nil if that leaves no date.
	offsets []int                // Those items.
	allowed *gocron.SpecSchedule // The dates that the other fields allow them.
}

func newCalendar(spec gocron.SpecSchedule, days dayFields) calendar {
	spec.Second, spec.Minute, spec.Hour, spec.Location = 1, 1, 1, time.UTC
	spec.DowOrDom = days.either
	allowed := spec
	allowed.Dom, allowed.DomConstraints, allowed.DowOrDom = allDays, nil, false
	if spec.DowOrDom {
		allowed.Dow = allDays
	}
	c := calendar{plain: &spec, offsets: days.offsets, allowed: &allowed}
	if days.onlyOffsets {
		spec.Dom = 0
		if !spec.DowOrDom {
			c.plain = nil
		}
	}
	return c
}

// next returns the first date after the given time, or zero.
func (c calendar) next(after time.Time) (next time.Time) {
	if c.plain != nil {
		next = c.plain.Next(after)
	}
	for _, offset := range c.offsets {
		date := c.nextNearLastDay(after, offset)
		if next.IsZero() || !date.IsZero() && date.Before(next) {
			next = date
		}
	}
	return next
}

func (c calendar) nextNearLastDay(after time.Time, offset int) time.Time {
	for months := range time.December * searchYears {
		last := time.Date(after.Year(), after.Month()+months+1, 0, 0, 0, 0, 0, time.UTC)
		if offset >= last.Day() {
			continue
		}
		date := nearestWeekday(last.AddDate(0, 0, -offset))
		if date.After(after) && c.allowed.Next(date.Add(-time.Second)).Equal(date) {
			return date
		}
	}
	return time.Time{}
}

// nearestWeekday returns the closest day from Monday to Friday in the month of date.
func nearestWeekday(date time.Time) time.Time {
	for _, days := range []int{0, -1, 1, -2, 2} {
		near := date.AddDate(0, 0, days)
		if near.Month() == date.Month() && near.Weekday() != time.Saturday && near.Weekday() != time.Sunday {
			return near
		}
	}
	return date
}

package cron

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

// ParseOption changes how [Parse] reads an expression.
type ParseOption func(*syntax)

type syntax struct{ seconds bool }

// WithSeconds asks for six fields, seconds first.
func WithSeconds() ParseOption { return func(s *syntax) { s.seconds = true } }

const (
	maxExpression = 1024
	// The rarest date, a given weekday on 29 February, can be 40 years away.
	searchYears = 41
	allHours    = 1<<24 - 1
	allDays     = 1<<32 - 1
	sixtyBits   = 1<<60 - 1
)

// Parse reads five fields (minute, hour, day of month, month, day of week), or a descriptor such as
// "@daily" or "@every 90s". Times are on the clock of location; nil means UTC.
// An expression that can never fire is an error.
func Parse(expr string, location *time.Location, options ...ParseOption) (*Schedule, error) {
	if len(expr) > maxExpression {
		return nil, fmt.Errorf("cron: the expression has %d bytes; the limit is %d", len(expr), maxExpression)
	}
	var form syntax
	for _, apply := range options {
		apply(&form)
	}
	fields := strings.Fields(expr)
	s := &Schedule{text: strings.Join(fields, " "), location: cmp.Or(location, time.UTC)}
	if err := s.parse(fields, form); err != nil {
		return nil, fmt.Errorf("cron: %q: %w", expr, err)
	}
	return s, nil
}

func (s *Schedule) parse(fields []string, form syntax) (err error) {
	layout := gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.Descriptor | gocron.Extended
	if form.seconds {
		layout |= gocron.Second
	}
	text := strings.ToLower(s.text)
	var days dayFields
	switch {
	case len(fields) == 0:
		return errors.New(`it is empty; write five fields such as "0 2 * * *", or a descriptor such as "@daily"`)
	case strings.HasPrefix(text, "tz="), strings.HasPrefix(text, "cron_tz="):
		return errors.New("the time zone is not part of the expression; give it separately, as TimeZone")
	case strings.EqualFold(fields[0], "@every"):
		s.every, err = parseInterval(fields[1:])
		return err
	case text[0] != '@':
		if err := checkFields(fields, form); err != nil {
			return err
		}
		s.repeats = strings.ContainsAny(fields[len(fields)-5], "*?-/")
		text, days, err = readDayFields(text)
		if err != nil {
			return err
		}
	}
	parsed, err := gocron.MustNewParser(layout).WithMaxSearchYears(searchYears).Parse(text)
	spec, ok := parsed.(*gocron.SpecSchedule)
	switch {
	case !ok && text[0] == '@':
		return errors.New("no such descriptor; use @yearly, @monthly, @weekly, @daily, @hourly or @every")
	case !ok:
		return err
	}
	s.seconds, s.minutes, s.hours = spec.Second&sixtyBits, spec.Minute&sixtyBits, spec.Hour&allHours
	s.repeats = s.repeats || s.hours == allHours

	s.dates = newCalendar(*spec, days)
	if _, ok := s.nextDay(0); !ok {
		return errors.New("it can never fire, because none of its months has such a day")
	}
	return nil
}

func checkFields(fields []string, form syntax) error {
	switch count := len(fields); {
	case form.seconds && count != 6:
		return fmt.Errorf("it has %d fields; with Seconds it needs 6: second, minute, hour, day of month, "+
			"month, day of week", count)
	case !form.seconds && count == 6:
		return errors.New("it has 6 fields; write 5, or set Seconds if the first is the second")
	case !form.seconds && count != 5:
		return fmt.Errorf("it has %d fields; write 5: minute, hour, day of month, month, day of week", count)
	}
	for _, field := range fields {
		for item := range strings.SplitSeq(field, ",") {
			// The library would skip the first, and read the others as a plain star.
			if item == "" || strings.HasPrefix(item, "*-") || strings.HasPrefix(item, "?-") {
				return fmt.Errorf("the field %q lacks a value; write a list as 1,5 and a range as 1-5", field)
			}
		}
	}
	return nil
}

func parseInterval(words []string) (time.Duration, error) {
	interval, err := time.ParseDuration(strings.ToLower(strings.Join(words, " ")))
	switch {
	case err != nil:
		return 0, errors.New("@every needs a duration in h, m and s, such as 90s, 1h30m or 168h")
	case interval < time.Second:
		return 0, errors.New("the interval of @every must be at least 1s")
	}
	return interval, nil
}

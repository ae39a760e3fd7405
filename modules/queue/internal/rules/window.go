package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/cron"
)

// Window is the hours in which jobs may start, by the clocks of a time zone. Its JSON is stored.
type Window struct {
	Days     []time.Weekday `json:"days,omitempty"`      // The days on which it opens. Empty means every day.
	From     string         `json:"from,omitempty"`      // When it opens, such as "09:00". Empty means midnight.
	To       string         `json:"to,omitempty"`        // When it closes. A time that is not after From is on the next day.
	TimeZone string         `json:"time_zone,omitempty"` // An IANA or Windows name. Empty means UTC.
}

// IsZero reports whether the window is the zero value, which stands for none.
func (w Window) IsZero() bool {
	return len(w.Days) == 0 && w.From == "" && w.To == "" && w.TimeZone == ""
}

func (w Window) String() string {
	var days []string
	for _, day := range w.Days {
		days = append(days, day.String()[:3])
	}
	return fmt.Sprintf("%s, %s to %s %s", cmp.Or(strings.Join(days, " "), "daily"),
		cmp.Or(w.From, midnight), cmp.Or(w.To, midnight), cmp.Or(w.TimeZone, "UTC"))
}

const (
	midnight = "00:00"
	day      = 24 * time.Hour
)

// hours is a window that has been parsed.
type hours struct {
	days         []time.Weekday
	from, length time.Duration
	zone         *time.Location
}

// CheckWindow says what is wrong with a window, if anything is.
func CheckWindow(w Window) error {
	_, err := w.parse()
	return err
}

func (w Window) parse() (*hours, error) {
	from, fromErr := timeOfDay(w.From)
	to, toErr := timeOfDay(w.To)
	zone, zoneErr := loadZone(w.TimeZone)
	if slices.ContainsFunc(w.Days, func(day time.Weekday) bool { return day < time.Sunday || day > time.Saturday }) {
		return nil, errors.New("a window's days must be from time.Sunday, which is 0, to time.Saturday")
	}
	length := cmp.Or((to-from+day)%day, day)
	return &hours{days: w.Days, from: from, length: length, zone: zone}, errors.Join(fromErr, toErr, zoneErr)
}

func loadZone(name string) (*time.Location, error) {
	if name == "Local" {
		return nil, errors.New(`the time zone "Local" differs between nodes; name one, such as Europe/Oslo`)
	}
	return cron.LoadLocation(cmp.Or(name, "UTC"))
}

func timeOfDay(text string) (time.Duration, error) {
	if text == "" || text == "24:00" {
		return 0, nil
	}
	parsed, err := time.Parse("15:04", text)
	if err != nil {
		return 0, fmt.Errorf("%.20q is not a time of day; write it as 09:00 or 17:30", text)
	}
	return sinceMidnight(parsed), nil
}

// sinceMidnight is what the wall clock shows, which on the day of a change is not the time that has passed.
func sinceMidnight(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(t.Nanosecond())
}

// closedUntil returns when to look at a closed window again. If the window is open, the time is zero.
func (h *hours) closedUntil(now time.Time) time.Time {
	local := now.In(h.zone)
	openedOn, sinceOpening := local.Weekday(), sinceMidnight(local)-h.from
	if sinceOpening < 0 {
		openedOn, sinceOpening = (openedOn+6)%7, sinceOpening+day
	}
	if sinceOpening < h.length && (len(h.days) == 0 || slices.Contains(h.days, openedOn)) {
		return time.Time{}
	}
	opening := local.Add(day - sinceOpening)
	if _, change := local.ZoneBounds(); !change.IsZero() && change.Before(opening) {
		return change
	}
	return opening
}

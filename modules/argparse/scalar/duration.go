package scalar

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"sync"
	"time"
)

var errDuration = errors.New("must be a duration such as 00:05:00, 1.12:00:00 or 90s, and under 292 years")

// timeSpan matches a sign, "days.", up to four parts between colons, and a fraction of a second.
var timeSpan = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(-)?(?:(\d{1,8})\.)?(\d{1,8})(?::(\d{1,2}))?(?::(\d{1,2}))?(?::(\d{1,2}))?(\.\d{1,7})?$`)
})

// These convert the parts of a TimeSpan.
const hoursInDay, minutesInHour, secondsInMinute = 24, 60, 60

// Duration reads a Go duration ("1m30s") or a .NET TimeSpan: "[-][d.]hh:mm[:ss[.fffffff]]",
// "d:hh:mm:ss" or "d". As in .NET, "5" is five days, and "24:00:00" is 24 days.
func Duration(text string) (time.Duration, error) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, nil
	}
	match := timeSpan().FindStringSubmatch(text)
	if match == nil {
		return 0, errDuration
	}
	var parts []int64
	for _, digits := range match[2:7] {
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
			parts = append(parts, n)
		}
	}
	dotted, hasFraction := match[2] != "", match[7] != ""
	startsWithDays := dotted || len(parts) == 1 || len(parts) == 4 || len(parts) == 3 && parts[0] > 23
	if !startsWithDays {
		parts = append([]int64{0}, parts...)
	}
	if len(parts) > 4 || len(parts) == 2 || hasFraction && len(parts) != 4 {
		return 0, errDuration
	}
	parts = append(parts, 0, 0, 0)
	seconds := ((parts[0]*hoursInDay+parts[1])*minutesInHour+parts[2])*secondsInMinute + parts[3]
	if parts[1] > 23 || parts[2] > 59 || parts[3] > 59 || seconds >= math.MaxInt64/int64(time.Second) {
		return 0, errDuration
	}
	return time.ParseDuration(match[1] + strconv.FormatInt(seconds, 10) + match[7] + "s")
}

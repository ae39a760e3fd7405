package operate

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// Number writes a count with commas between its thousands.
func Number(n int) string {
	const group = len("000")
	digits := strconv.Itoa(n)
	for at := len(digits) - group; at > 0; at -= group {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// Plural writes a count with its noun, as in "1 job" and "2 jobs".
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Span writes a duration in its two largest units.
func Span(d time.Duration) string {
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		text := fmt.Sprintf("%d%s", d/large, largeName)
		if rest := d % large / small; rest > 0 {
			text += fmt.Sprintf(" %d%s", rest, smallName)
		}
		return text
	}
	switch {
	case d >= day:
		return two(day, "d", time.Hour, "h")
	case d >= time.Hour:
		return two(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return two(time.Minute, "m", time.Second, "s")
	case d >= time.Second:
		return d.Truncate(time.Second / 10).String()
	}
	return fmt.Sprintf("%dms", max(d, 0).Milliseconds())
}

// DescribeLimit writes a limit's bounds, or "" if it has none.
func DescribeLimit(limit queue.Limit) string {
	var parts []string
	if limit.Concurrency > 0 {
		parts = append(parts, Number(limit.Concurrency)+" at once")
	}
	if limit.Rate > 0 {
		parts = append(parts, Number(limit.Rate)+" per "+Span(limit.Per))
	}
	return strings.Join(parts, ", ")
}

// Headline is as much of an error's start as fits a row of a list.
func Headline(text string) string {
	const longest = 300
	return redact.Cut(Gist(text), longest)
}

package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

func number(n int) string { return operate.Number(n) }

func count(n int, noun string) string { return operate.Plural(n, noun) }

func describeLimit(limit queue.Limit) string { return cmp.Or(operate.DescribeLimit(limit), "no limit") }

func size(bytes int64) string { return humanize.Bytes(uint64(bytes)) }

// percent writes a share as a percentage. Only a share of exactly 0 or 1 is shown as 0% or 100%.
func percent(share float64) string {
	const least, all = 0.1, 100
	hundredths := share * all
	if share > 0 && share < 1 {
		hundredths = min(max(hundredths, least), all-least)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", hundredths), ".0") + "%"
}

const day = 24 * time.Hour

// span writes a span of time as flags take it, such as 7d, 1h30m or 45s.
func span(d time.Duration) string {
	switch {
	case d >= queue.Forever:
		return "forever"
	case d >= day && d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d >= time.Hour && d%time.Hour == 0:
		return strings.TrimSuffix(d.String(), "0m0s")
	case d >= time.Minute && d%time.Minute == 0:
		return strings.TrimSuffix(d.String(), "0s")
	}
	return d.String()
}

// age says how long the oldest of some ready jobs has waited.
func age(ready int, oldest time.Duration) string {
	if ready == 0 {
		return "-"
	}
	return span(oldest.Round(time.Second))
}

// runTime keeps about three digits of a time that was measured.
func runTime(d time.Duration) string {
	const digits = 1000
	unit := time.Microsecond
	for d/unit >= digits && unit < time.Second {
		unit *= 10
	}
	return span(d.Round(unit))
}

// facts is a table of names and values.
type facts [][]string

func (f *facts) add(applies bool, name, value string) {
	if applies {
		*f = append(*f, []string{name, value})
	}
}

func orDash(text string) string { return cmp.Or(text, "-") }

func localTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.DateTime)
}

// fullTime adds the zone, and how long ago that is.
func fullTime(t time.Time) string {
	return t.Local().Format(time.DateTime+" MST") + " (" + humanize.Time(t) + ")"
}

// headlineLength is the most bytes of an error that a table shows.
const headlineLength = 100

// headline is the start of an error.
func (c *console) headline(text string) string {
	return redact.Cut(operate.Gist(c.secrets.Mask(text)), headlineLength)
}

// tableOr writes a table whose first row is its heading, or a note if that is all there is.
func (c *console) tableOr(rows [][]string, none string) {
	if len(rows) == 1 {
		c.notef("%s", none)
		return
	}
	c.table(rows)
}

// printList writes items as a JSON array or a table.
func printList[T any](a *app, items []T, none string, heading []string, row func(T) []string) error {
	if a.json {
		return a.printJSON(append([]T{}, items...))
	}
	rows := [][]string{heading}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	a.tableOr(rows, none)
	return nil
}

// report writes the outcome of a change, as JSON or as a sentence.
func (a *app) report(value any, format string, args ...any) error {
	if a.json {
		return a.printJSON(value)
	}
	a.printf(format, args...)
	return nil
}

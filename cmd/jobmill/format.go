package main

import (
	"cmp"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, noun string) string { return number(n) + " " + english.PluralWord(n, noun, "") }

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

// headline is the start of an error.
func (c *console) headline(text string) string {
	return redact.Cut(operate.Gist(c.secrets.Mask(text)), 100)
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

package main

import (
	"fmt"
)

// row is a figure beside its target.
type row struct{ title, figure, target, verdict string }

func judged(title, figure, target string, met bool) row {
	if met {
		return row{title, figure, target, "met"}
	}
	return row{title, figure, target, "MISSED"}
}

// share compares a rate with its baseline, of which it must reach the given percentage.
func share(title string, rate, baseline float64, percent float64, of string) row {
	return judged(title, fmt.Sprintf("%s, %.0f%% of %s", perSecond(rate), 100*rate/baseline, perSecond(baseline)),
		fmt.Sprintf("%.0f%% of %s", percent, of), 100*rate/baseline >= percent)
}

func under(title string, value, limit float64, unit string) row {
	return judged(title, fmt.Sprintf("%.3g %s", value, unit), fmt.Sprintf("under %g %s", limit, unit), value < limit)
}

// within compares a time with its baseline, of which it may take the given multiple.
func within(title string, took, baseline float64, unit string, times float64, of string) row {
	return judged(title, fmt.Sprintf("%.4g %s, %.2fx of %.4g %s", took, unit, took/baseline, baseline, unit),
		fmt.Sprintf("within %.3gx of %s", times, of), took <= times*baseline)
}

func perSecond(rate float64) string {
	if rate < 10_000 {
		return fmt.Sprintf("%.0f/s", rate)
	}
	return fmt.Sprintf("%.0fk/s", rate/1000)
}

func printHeading(title string) {
	fmt.Printf("\n%s\n", title)
	printRow(row{"Case", "Figure", "Target", ""})
}

func printRow(r row) { fmt.Printf("%-62s %-46s %-34s %s\n", r.title, r.figure, r.target, r.verdict) }

package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

// filterFlags fill a filter.
type filterFlags struct {
	queue.Filter
	search string   // For [queue.Queue.Search].
	given  []string // Each flag as it was written.
}

func (a *app) addFilter(cmd *cobra.Command) *filterFlags {
	f := &filterFlags{}
	add := func(name, usage string, set func(string) error) {
		cmd.Flags().Func(name, usage, func(value string) error {
			// A script's unset variable, or a repeat that hides the first, must not change what a bulk action hits.
			if strings.TrimSpace(value) == "" {
				return errors.New("it is empty; give it a value, or leave it out")
			}
			isThisFlag := func(flag string) bool { return strings.HasPrefix(flag, "--"+name+" ") }
			if name != "state" && slices.ContainsFunc(f.given, isThisFlag) {
				return errors.New("give it once")
			}
			f.given = append(f.given, "--"+name+" "+value)
			return set(value)
		})
	}
	states := namesOf(queue.States(), queue.State.String)
	add("state", "only jobs in these `states`, separated by commas: "+strings.Join(states, ", "), func(names string) error {
		for name := range strings.SplitSeq(names, ",") {
			state, err := queue.ParseState(strings.TrimSpace(name))
			if err != nil {
				return errors.New("the states are " + strings.Join(states, ", "))
			}
			f.States = append(f.States, state)
		}
		return nil
	})
	add("queue", "only jobs on the queue with this `name`", into(&f.Queue, asText))
	add("kind", "only jobs of the kind with this `name`", into(&f.Kind, asText))
	add("search", "the job with this id or unique key, or else those that contain this `text`", into(&f.search, asText))
	add("unique", "only the jobs that hold this unique `key`", into(&f.UniqueKey, asText))
	add("key", "only jobs with this limit `key`, written GROUP:KEY, or with any key of a GROUP", into(&f.LimitKey, asText))
	add("contains", "only jobs with this `text` in their unique key, an error or their payload", into(&f.Text, asText))
	cmd.MarkFlagsMutuallyExclusive("search", "unique")
	cmd.MarkFlagsMutuallyExclusive("search", "contains")
	add("since", "only jobs that entered their state, or are due, from this `time` on: 2h (ago), "+
		"2030-01-31 or \"2030-01-31 12:00\"", into(&f.Since, parsePast))
	add("until", "the same, up to this `time`", into(&f.Until, parsePast))
	add("batch", "only jobs in the batch with this `id`", into(&f.Batch, parseID))
	add("failure", "only jobs in this `group` of \"jobmill jobs failures\"", into(&f.Failure, parseSerial[queue.FailureID]))
	add("node", "only jobs that the worker with this `id` is running", into(&f.Node, parseSerial[queue.WorkerID]))
	completeFlag(cmd, "state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp))
	completeFlag(cmd, "queue", a.completing(operate.QueueNames))
	completeFlag(cmd, "kind", a.completing(operate.KindNames))
	return f
}

// into returns a flag's function, which stores what parse makes of the flag's value.
func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func asText(text string) (string, error) { return text, nil }

// parseTime takes a time without a zone for a local one, as tables show it.
func parseTime(text string) (time.Time, error) { return parseTimeIn(text, time.Local) }

func parseTimeIn(text string, zone *time.Location) (time.Time, error) {
	text = strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		t, err := time.ParseInLocation(layout, text, zone)
		if err != nil || t.Year() < 1970 {
			continue
		}
		// Go moves a time that the clocks skip, and it may move it back.
		written, _ := time.Parse(layout, text)
		if layout != time.DateOnly && t.Format(time.DateTime) != written.Format(time.DateTime) {
			return time.Time{}, errors.New("the clocks skip that time here; add its offset, as in 2030-03-31T02:30:00+01:00")
		}
		return t, nil
	}
	return time.Time{}, errors.New(`give a time from 1970 on, such as "2030-01-31 12:00" (local) or 2030-01-31T12:00:00Z`)
}

func parsePast(text string) (time.Time, error) {
	ago, err := operate.ParseAge(text)
	if err == nil && ago.Abs() <= queue.Forever {
		return time.Now().Add(-ago), nil
	}
	t, err := parseTime(text)
	if err != nil {
		return t, fmt.Errorf("%w, or how long ago, such as 15m, 48h or 7d, up to 100 years", err)
	}
	return t, nil
}

// parseID refuses the zero id, which a filter would take for none.
func parseID(text string) (queue.ID, error) {
	id, err := queue.ParseID(strings.TrimSpace(text))
	if err != nil || id.IsZero() {
		return id, fmt.Errorf(
			`%q is not a job's id; "jobmill jobs list" shows them, and its --search finds one by its last %d characters`,
			text, queue.ShortIDLength)
	}
	return id, nil
}

func parseSerial[T ~int64](text string) (serial T, _ error) {
	if _, err := fmt.Sscanf(text+"\n", "%d\n", &serial); err != nil || serial <= 0 {
		return 0, errors.New("give the number as it is listed")
	}
	return serial, nil
}

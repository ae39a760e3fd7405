package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work"
)

func (a *app) statsCommand() *cobra.Command {
	var watch bool
	every := time.Second
	cmd := &cobra.Command{
		Use: "stats", Short: "Count the jobs in each state",
		Example: `  jobmill stats --db jobs.db --watch
  jobmill stats --db jobs.db --json`,
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "refresh until interrupted; with --json, print a line each time")
	spanFlag(cmd, &every, "interval", "the time between refreshes")
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, _ []string) error {
		if !watch {
			return a.printStats(ctx, q, false)
		}
		if every < 10*time.Millisecond {
			return errors.New("--interval must be at least 10ms")
		}
		for a.writeErr == nil {
			if err := a.printStats(ctx, q, true); err != nil && ctx.Err() == nil {
				a.notef("%s: %v; trying again", localTime(time.Now()), err)
			}
			if work.Sleep(ctx, every) != nil {
				break
			}
		}
		return nil
	})
}

// shownRetryGroups is how many groups of jobs that keep failing are listed below the counts.
const shownRetryGroups = 5

func (a *app) printStats(ctx context.Context, q *queue.Queue, watching bool) error {
	if a.json {
		counts, err := q.Counts(ctx)
		if err != nil {
			return err
		}
		return a.printJSON(counts)
	}
	queues, err := q.Queues(ctx)
	if err != nil {
		return err
	}
	retrying, err := q.Retrying(ctx)
	if err != nil {
		return err
	}
	if watching {
		if a.stdoutIsTerminal {
			a.write("\x1b[H\x1b[J") // This clears the screen.
		}
		a.printf("%s  %s\n", a.place(), localTime(time.Now()))
	}
	rows, counts := [][]string{{"STATE", "JOBS"}}, operate.TotalCounts(queues)
	for _, state := range queue.States() {
		rows = append(rows, []string{state.String(), number(counts[state])})
	}
	a.table(rows)
	if len(queues) > 0 {
		a.printf("")
		a.printQueues(queues)
	}
	retrying = slices.DeleteFunc(retrying, func(g queue.RetryGroup) bool { return !g.KeepsFailing() })
	a.printRetrying(retrying[:min(len(retrying), shownRetryGroups)])
	if watching {
		a.printf("")
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

func finishedStates() []queue.State {
	return slices.DeleteFunc(queue.States(), func(state queue.State) bool { return !state.Finished() })
}

func (a *app) retentionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retention [STATE TIME]", Short: "Show or set how long finished jobs are kept", Args: arguments(0, 2),
		Long: `Show how long the jobs in each finished state are kept, or set that for one state.
TIME is a span such as 12h or 30d, or "forever", or "default". Workers delete the jobs that are older.
If some jobs are older already, it states their number and asks first.`,
		Example: `  jobmill retention
  jobmill retention succeeded 24h
  jobmill retention failed forever`,
		ValidArgsFunction: cobra.FixedCompletions(
			namesOf(finishedStates(), queue.State.String), cobra.ShellCompDirectiveNoFileComp),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		if len(args) == 1 {
			return usageError(cmd, errors.New(`give a state and a time, as in "jobmill retention succeeded 24h"`))
		}
		if len(args) > 0 {
			if err := a.setRetention(ctx, q, args[0], args[1], *yes); err != nil {
				return err
			}
		}
		return a.printRetention(ctx, q)
	})
}

func (a *app) printRetention(ctx context.Context, q *queue.Queue) error {
	settings, err := q.Settings(ctx)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(map[string]queue.Retention{"retention_ns": settings.Retention})
	}
	counts, err := q.Counts(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"STATE", "KEPT", "JOBS"}}
	for _, state := range finishedStates() {
		rows = append(rows, []string{state.String(), span(settings.Retention[state]), number(counts[state])})
	}
	a.table(rows)
	return nil
}

func (a *app) setRetention(ctx context.Context, q *queue.Queue, stateName, text string, yes bool) error {
	state, err := queue.ParseState(stateName)
	if err != nil || !state.Finished() {
		names := strings.Join(namesOf(finishedStates(), queue.State.String), ", ")
		return fmt.Errorf("only finished jobs have a retention; name one of these states: %s", names)
	}
	keep, err := parseRetention(text)
	if err != nil {
		return err
	}
	if !yes {
		if err := a.confirmPurge(ctx, q, state, keep); err != nil {
			return err
		}
	}
	return q.SetRetention(ctx, state, keep)
}

// parseRetention reads a span of time, "forever" or "default". It returns zero for the last.
func parseRetention(text string) (time.Duration, error) {
	switch strings.ToLower(text) {
	case "forever":
		return queue.Forever, nil
	case "default":
		return 0, nil
	}
	keep, err := operate.ParseAge(text)
	if err != nil || keep < time.Second || keep > queue.Forever {
		return 0, errors.New(`give a time from 1 second to 100 years, such as 90m, 12h or 30d, or "forever", or "default"`)
	}
	return keep, nil
}

// confirmPurge asks if a shorter retention would have workers delete jobs at once.
func (a *app) confirmPurge(ctx context.Context, q *queue.Queue, state queue.State, keep time.Duration) error {
	if keep == 0 {
		keep = operate.DefaultRetention(state)
	}
	settings, err := q.Settings(ctx)
	if err != nil || keep >= settings.Retention[state] {
		return err
	}
	now, err := q.Now(ctx)
	if err != nil {
		return err
	}
	older, exact, err := q.Count(ctx, queue.Filter{States: []queue.State{state}, Until: now.Add(-keep)})
	if err != nil || older == 0 {
		return err
	}
	jobs := count(older, state.String()+" job")
	if !exact {
		jobs = "at least " + jobs
	}
	return a.confirm(ctx, fmt.Sprintf("have workers delete %s older than %s", jobs, span(keep)))
}

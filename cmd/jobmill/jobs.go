package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
)

func (a *app) jobsCommand() *cobra.Command {
	return group("jobs", "List, show, retry, cancel and delete jobs",
		a.listCommand(), a.failuresCommand(), a.showCommand(), a.whyCommand(),
		a.actionCommand(verb{
			queue.Retry, "retry", "Retried", "Give finished jobs fresh attempts", "--state failed --kind mail",
		}),
		a.actionCommand(verb{queue.RunNow, "run", "Made ready", "Make scheduled jobs ready now", "--kind mail"}),
		a.actionCommand(verb{
			queue.Cancel, "cancel", "Cancelled", "Cancel unfinished jobs, running ones too", "--queue reports",
		}),
		a.actionCommand(verb{queue.Delete, "delete", "Deleted", "Delete jobs for good", "--state failed --until 720h"}),
		a.signalCommand(), a.wakeCommand(), a.retryFromCommand(),
	)
}

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List jobs, the latest first",
		Example: `  jobmill jobs list --state failed --since 1h
  jobmill jobs list --search ada@example.com --json`,
	}
	filter := a.addFilter(a.withRaw(cmd))
	page := queue.Page{Steady: true}
	cmd.Flags().IntVarP(&page.Size, "limit", "n", defaultRows, "the most jobs to list, up to 1,000")
	cmd.Flags().BoolVar(&page.OldestFirst, "oldest", false, "list the oldest first")
	cmd.Flags().Func("after", "go on from the `cursor` that the previous page gave", func(text string) error {
		page.After = new(queue.Cursor)
		return page.After.UnmarshalText([]byte(text))
	})
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, _ []string) error {
		if err := checkLimit(page.Size); err != nil {
			return err
		}
		page.Details = a.json
		wanted := filter.Filter
		if filter.search != "" {
			var err error
			wanted, err = q.Search(ctx, wanted, filter.search)
			if err != nil {
				return err
			}
			if wanted.Text == "" && !a.json {
				defer a.notef("That is a job's id or unique key. To look for it as text too, use --contains.")
			}
		}
		found, err := q.List(ctx, wanted, page)
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(found)
		}
		rows := [][]string{{"ID", "STATE", "KIND", "QUEUE", "ATTEMPT", "TIME", "LAST ERROR"}}
		for _, job := range found.Jobs {
			rows = append(rows, []string{
				job.ID.String(), job.State.String(), job.Kind, job.Queue,
				fmt.Sprintf("%d/%d", job.Attempt, job.MaxAttempts), localTime(job.At), a.headline(job.LastError()),
			})
		}
		switch {
		case found.CutShort:
			a.tableOr(rows, "No job matches so far.")
			a.notef("The search was cut short after a second. Narrow it by --state, --kind or --since, "+
				"or go on with --after %v", found.Next)
		case found.Next != nil:
			a.table(rows)
			a.notef("There may be more; go on with --after %v", found.Next)
		default:
			a.tableOr(rows, "No job matches.")
		}
		return nil
	})
}

// defaultRows is the length of a list without --limit.
const defaultRows = 50

func checkLimit(limit int) error {
	if limit < 1 || limit > queue.MaxPage {
		return errors.New("--limit must be from 1 to " + number(queue.MaxPage))
	}
	return nil
}

func (a *app) failuresCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "failures", Short: "Group the failed jobs by kind and error, the largest group first",
		Example: `  jobmill jobs failures
  jobmill jobs retry --failure GROUP`,
	}
	limit := cmd.Flags().IntP("limit", "n", defaultRows, "the most groups to list, up to 1,000")
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, _ []string) error {
		if err := checkLimit(*limit); err != nil {
			return err
		}
		groups, err := q.Failures(ctx, *limit)
		if err != nil {
			return err
		}
		err = printList(a, groups, "No job has failed for good.",
			[]string{"GROUP", "JOBS", "KIND", "LATEST JOB", "ERROR"}, func(g queue.FailureGroup) []string {
				return []string{
					strconv.FormatInt(int64(g.ID), 10), number(g.Count), g.Latest.Kind, g.Latest.ID.String(),
					a.headline(g.Latest.LastError()),
				}
			})
		if err != nil || a.json {
			return err
		}
		retrying, err := q.Retrying(ctx)
		a.printRetrying(retrying[:min(len(retrying), *limit)])
		return err
	})
}

func (a *app) printRetrying(groups []queue.RetryGroup) {
	if len(groups) == 0 {
		return
	}
	rows := [][]string{{"BEING RETRIED", "ATTEMPTS", "KIND", "LATEST JOB", "ERROR"}}
	for _, g := range groups {
		rows = append(rows, []string{
			"at least " + number(g.Count), "up to " + number(g.Attempts), g.Latest.Kind, g.Latest.ID.String(),
			a.headline(g.Latest.LastError()),
		})
	}
	a.printf("")
	a.table(rows)
}

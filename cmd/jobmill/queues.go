package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
)

func (a *app) queuesCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the queues, and the limits in force", Example: "  jobmill queues list --db jobs.db"}
	return group("queues", "List, pause, resume and limit queues",
		a.onQueue(a.withJSON(list), a.listQueues),
		a.keysCommand(),
		a.pauseCommand("pause", "Stop every node from starting the jobs of a queue, kind or key; running ones go on", true),
		a.pauseCommand("resume", "Let paused jobs start again", false),
		a.limitCommand(),
	)
}

func (a *app) listQueues(ctx context.Context, q *queue.Queue, _ []string) error {
	queues, err := q.Queues(ctx)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(append([]queue.Status{}, queues...))
	}
	settings, err := q.Settings(ctx)
	if err != nil {
		return err
	}
	a.printQueues(queues)
	rows := [][]string{{"OTHER LIMITS", ""}}
	for _, l := range settings.Limits {
		if l.Scope.Queue == "" {
			rows = append(rows, []string{l.Scope.String(), l.Limit.String()})
		}
	}
	for _, more := range settings.Scopes {
		rows = append(rows, []string{more.Scope.String(), describeSettings(more)})
	}
	if len(rows) > 1 {
		a.printf("")
		a.table(rows)
	}
	return nil
}

func describeSettings(more queue.ScopeSettings) string {
	var notes []string
	if more.Paused {
		notes = append(notes, "paused")
	}
	if more.Breaker != (queue.Breaker{}) {
		notes = append(notes, "a breaker that "+more.Breaker.String())
	}
	if !more.Window.IsZero() {
		notes = append(notes, "runs "+more.Window.String())
	}
	if more.Overridden != (queue.Limit{}) {
		notes = append(notes, "overrides the program's limit of "+more.Overridden.String())
	}
	return strings.Join(notes, "; ")
}

func (a *app) keysCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "keys", Short: "List the limit keys with the largest backlogs", Example: "  jobmill queues keys --oldest"}
	oldest := cmd.Flags().Bool("oldest", false, "list those that have waited longest")
	most := cmd.Flags().Uint("limit", 20, "the most keys to list")
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, _ []string) error {
		backlogs, err := q.Backlogs(ctx)
		if err != nil {
			return err
		}
		if *oldest {
			slices.SortStableFunc(backlogs, func(a, b queue.Backlog) int { return cmp.Compare(b.OldestAge, a.OldestAge) })
		}
		backlogs = backlogs[:min(uint(len(backlogs)), *most)]
		if a.json {
			return a.printJSON(backlogs)
		}
		rows := [][]string{{"GROUP", "KEY", "READY", "RUNNING", "OLDEST"}}
		for _, b := range backlogs {
			rows = append(rows, []string{b.Scope.Group, b.Scope.Key, number(b.Ready), number(b.Running), b.OldestAge.Round(time.Second).String()})
		}
		a.tableOr(rows, "No key has a job that is ready or running.")
		return nil
	})
}

func (a *app) printQueues(queues []queue.Status) {
	rows := [][]string{{"QUEUE", "READY", "RUNNING", "SCHEDULED", "FAILED", "OLDEST", "WORKERS", "NOTES"}}
	for _, s := range queues {
		oldest, notes := "-", []string{}
		if s.Counts[queue.Ready] > 0 {
			oldest = s.OldestAge.Round(time.Second).String()
		}
		if s.Paused {
			notes = append(notes, "paused")
		}
		if s.Limit != (queue.Limit{}) {
			notes = append(notes, s.Limit.String())
		}
		if len(s.Unserved) > 0 {
			notes = append(notes, "no worker for "+strings.Join(s.Unserved, ", "))
		}
		rows = append(rows, []string{
			s.Name, number(s.Counts[queue.Ready]), number(s.Counts[queue.Running]), number(s.Counts[queue.Scheduled]), number(s.Counts[queue.Failed]),
			oldest, number(s.Workers), strings.Join(notes, "; "),
		})
	}
	a.tableOr(rows, "There is no queue yet.")
}

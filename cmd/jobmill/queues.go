package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
)

func (a *app) queuesCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the queues, and the limits in force",
		Example: "  jobmill queues list --db jobs.db",
	}
	commands := append(a.controlCommands(queueSubject()), a.windowCommand(queueSubject()))
	return group("queues", "List, pause and limit queues", append(commands, a.onQueue(a.withJSON(list), a.listQueues))...)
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
			rows = append(rows, []string{l.Scope.String(), describeLimit(l.Limit)})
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
		notes = append(notes, "a breaker that "+describeBreaker(more.Breaker))
	}
	if !more.Window.IsZero() {
		notes = append(notes, "runs "+more.Window.String())
	}
	if more.Overridden != (queue.Limit{}) {
		notes = append(notes, "overrides the program's limit of "+describeLimit(more.Overridden))
	}
	return strings.Join(notes, "; ")
}

func (a *app) printQueues(queues []queue.Status) {
	rows := [][]string{{"QUEUE", "READY", "RUNNING", "SCHEDULED", "FAILED", "OLDEST", "WORKERS", "NOTES"}}
	for _, s := range queues {
		var notes []string
		if s.Paused {
			notes = append(notes, "paused")
		}
		if s.Limit != (queue.Limit{}) {
			notes = append(notes, describeLimit(s.Limit))
		}
		if len(s.Unserved) > 0 {
			notes = append(notes, "no worker for "+strings.Join(s.Unserved, ", "))
		}
		rows = append(rows, []string{
			s.Name, number(s.Counts[queue.Ready]), number(s.Counts[queue.Running]), number(s.Counts[queue.Scheduled]),
			number(s.Counts[queue.Failed]), age(s.Counts[queue.Ready], s.OldestAge), number(s.Workers),
			strings.Join(notes, "; "),
		})
	}
	a.tableOr(rows, "There is no queue yet.")
}

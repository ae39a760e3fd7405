package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
)

func (a *app) recurringCommand() *cobra.Command {
	named := func(verb, short string, act func(context.Context, *queue.Queue, string) error) *cobra.Command {
		cmd := &cobra.Command{
			Use: verb + " NAME", Short: short, Args: arguments(1, 1),
			Example: "  jobmill recurring " + verb + " nightly-report", ValidArgsFunction: a.completing(recurringNames),
		}
		return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
			known, err := recurringNames(ctx, q)
			if err != nil {
				return err
			} else if !slices.Contains(known, args[0]) {
				return fmt.Errorf("there is no recurring job %q (known: %s)", args[0],
					cmp.Or(strings.Join(known, ", "), "none"))
			}
			return act(ctx, q, args[0])
		})
	}
	list := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the recurring jobs, with their next and last runs",
		Example: "  jobmill recurring list --db jobs.db",
	}
	return group("recurring", "List, pause, resume and run recurring jobs",
		a.onQueue(a.withJSON(list), a.listRecurring),
		named("pause", "Stop a recurring job's ticks, also across restarts",
			func(ctx context.Context, q *queue.Queue, name string) error {
				if err := q.PauseRecurring(ctx, name); err != nil {
					return err
				}
				return a.report(map[string]any{"name": name, "paused": true}, "Paused %s.", name)
			}),
		named("resume", "Start its ticks again, with the next one from now",
			func(ctx context.Context, q *queue.Queue, name string) error {
				if err := q.ResumeRecurring(ctx, name); err != nil {
					return err
				}
				return a.report(map[string]any{"name": name, "paused": false}, "Resumed %s.", name)
			}),
		named("run", "Enqueue a run now, and print its id", func(ctx context.Context, q *queue.Queue, name string) error {
			receipt, err := q.RunRecurring(ctx, name)
			if err != nil {
				return err
			}
			return a.report(receipt, "%v", receipt.ID)
		}),
	)
}

func (a *app) listRecurring(ctx context.Context, q *queue.Queue, _ []string) error {
	all, err := q.Recurring(ctx)
	if err != nil {
		return err
	}
	heading := []string{"NAME", "SCHEDULE", "ZONE", "KIND", "QUEUE", "NEXT", "LAST", "SKIPPED", "MISSED"}
	return printList(a, all, "There is no recurring job.", heading, func(r queue.Recurring) []string {
		next := localTime(r.NextAt)
		if r.Paused {
			next = "paused"
		}
		return []string{
			r.Name, r.Cron, cmp.Or(r.TimeZone, "UTC"), r.Kind, r.Queue, next, localTime(r.LastAt),
			number(r.Skipped), number(r.Missed),
		}
	})
}

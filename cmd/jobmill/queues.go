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

func (a *app) queuesCommand() *cobra.Command {
	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the queues, and the limits in force", Example: "  jobmill queues list --db jobs.db"}
	return group("queues", "List, pause, resume and limit queues",
		a.onQueue(a.withJSON(list), a.listQueues),
		a.pauseCommand("pause", "Stop every node from starting a queue's jobs; running ones go on", true),
		a.pauseCommand("resume", "Let a paused queue's jobs start again", false),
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
	if len(rows) > 1 {
		a.printf("")
		a.table(rows)
	}
	return nil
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

func checkScope(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
	err := operate.CheckKnown(ctx, q, scope)
	if errors.Is(err, operate.ErrUnknownName) {
		return fmt.Errorf("%w; add --new for one that has had no job yet", err)
	}
	return err
}

func (a *app) pauseCommand(name, short string, pause bool) *cobra.Command {
	cmd := &cobra.Command{Use: name + " QUEUE", Short: short, Args: arguments(1, 1), Example: "  jobmill queues " + name + " default", ValidArgsFunction: a.completing(queueNames)}
	isNew := cmd.Flags().Bool("new", false, "accept a queue that has had no job yet")
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		if !*isNew {
			if err := checkScope(ctx, q, queue.Scope{Queue: args[0]}); err != nil {
				return err
			}
		}
		set, past := q.Resume, "Resumed"
		if pause {
			set, past = q.Pause, "Paused"
		}
		if err := set(ctx, args[0]); err != nil {
			return err
		}
		return a.report(map[string]any{"queue": args[0], "paused": pause}, "%s the queue %s.", past, args[0])
	})
}

func (a *app) limitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "limit [QUEUE]", Short: "Bound how many jobs run at once, or start in a span, on all nodes", Args: arguments(0, 1),
		Long: "Set the limit of a queue, a kind, or the keys of a group. A bound that you leave out stays as it is.",
		Example: `  jobmill queues limit mail --concurrency 4
  jobmill queues limit --kind resize --rate 100 --per 1m
  jobmill queues limit --group tenant --key acme --concurrency 20
  jobmill queues limit mail --remove`,
		ValidArgsFunction: a.completing(queueNames),
	}
	var scope queue.Scope
	flags := cmd.Flags()
	flags.StringVar(&scope.Kind, "kind", "", "limit this kind, in place of a queue")
	flags.StringVar(&scope.Group, "group", "", "limit each key of this LimitKey group, in place of a queue")
	flags.StringVar(&scope.Key, "key", "", "with --group, limit this key alone")
	concurrency := flags.Int("concurrency", 0, "the most jobs that run at once; 0 lifts this bound")
	rate := flags.Int("rate", 0, "the most attempts that start within --per; 0 lifts this bound")
	per := flags.Duration("per", time.Second, "the span of --rate")
	remove := flags.Bool("remove", false, "remove the whole limit")
	isNew := flags.Bool("new", false, "accept a queue or kind that has had no job yet")
	cmd.MarkFlagsOneRequired("concurrency", "rate", "remove")
	cmd.MarkFlagsMutuallyExclusive("remove", "concurrency")
	cmd.MarkFlagsMutuallyExclusive("remove", "rate")
	completeFlag(cmd, "kind", a.completing(kindNames))
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		scope.Queue = strings.Join(args, "")
		if scope == (queue.Scope{}) || flags.Changed("key") && scope.Key == "" {
			return usageError(cmd, errors.New("name a queue, a --kind, or a --group with or without a --key"))
		}
		if flags.Changed("per") && *rate == 0 {
			return errors.New("--per needs a --rate")
		}
		settings, err := q.Settings(ctx)
		if err != nil {
			return err
		}
		var limit queue.Limit
		if at := slices.IndexFunc(settings.Limits, func(l queue.ScopedLimit) bool { return l.Scope == scope }); at >= 0 {
			limit = settings.Limits[at].Limit
		} else if !*isNew {
			if err := checkScope(ctx, q, scope); err != nil {
				return err
			}
		}
		if flags.Changed("concurrency") || *remove {
			limit.Concurrency = *concurrency
		}
		if flags.Changed("rate") || *remove {
			if limit.Rate = *rate; *rate == 0 {
				limit.Per = 0
			} else if flags.Changed("per") || limit.Per == 0 {
				limit.Per = *per
			}
		}
		if err := q.SetLimit(ctx, scope, limit); err != nil {
			return err
		}
		return a.reportLimit(ctx, q, queue.ScopedLimit{Scope: scope, Limit: limit})
	})
}

// reportLimit also says what applies to a key, which takes from its group each bound that it does not set.
func (a *app) reportLimit(ctx context.Context, q *queue.Queue, set queue.ScopedLimit) error {
	settings, err := q.Settings(ctx)
	if err != nil {
		return err
	}
	switch applies := settings.LimitOf(set.Scope); {
	case applies == set.Limit:
		return a.report(set, "%v: %v", set.Scope, set.Limit)
	case set.Limit == queue.Limit{}:
		return a.report(set, "%v: its group's limit now applies, which is %v", set.Scope, applies)
	default:
		return a.report(set, "%v: %v; with its group's limit, %v", set.Scope, set.Limit, applies)
	}
}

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

// scopeFlags name the queue, kind, group or key that a command sets something for.
type scopeFlags struct {
	cmd   *cobra.Command
	scope queue.Scope
	isNew bool
}

func (a *app) addScope(cmd *cobra.Command) *scopeFlags {
	s := &scopeFlags{cmd: cmd}
	cmd.Args, cmd.ValidArgsFunction = arguments(0, 1), a.completing(queueNames)
	cmd.Flags().StringVar(&s.scope.Kind, "kind", "", "this kind, in place of a queue")
	cmd.Flags().StringVar(&s.scope.Group, "group", "", "each key of this LimitKey group, in place of a queue")
	cmd.Flags().StringVar(&s.scope.Key, "key", "", "with --group, this key alone")
	cmd.Flags().BoolVar(&s.isNew, "new", false, "accept a name that has had no job yet")
	completeFlag(cmd, "kind", a.completing(kindNames))
	return s
}

// read returns the scope, unless its name may be mistyped.
func (s *scopeFlags) read(ctx context.Context, q *queue.Queue, args []string) (queue.Scope, error) {
	s.scope.Queue = strings.Join(args, "")
	if s.scope == (queue.Scope{}) || s.cmd.Flags().Changed("key") && s.scope.Key == "" {
		return s.scope, usageError(s.cmd, errors.New("name a queue, a --kind, or a --group with or without a --key"))
	}
	if s.isNew {
		return s.scope, nil
	}
	err := operate.CheckKnown(ctx, q, s.scope)
	if errors.Is(err, operate.ErrUnknownName) {
		err = fmt.Errorf("%w; add --new for one that has had no job yet", err)
	}
	return s.scope, err
}

func (a *app) pauseCommand(name, short string, pause bool) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " [QUEUE]", Short: short,
		Example: fmt.Sprintf("  jobmill queues %[1]s default\n  jobmill queues %[1]s --group tenant --key acme", name),
	}
	flags := a.addScope(cmd)
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		scope, err := flags.read(ctx, q, args)
		if err != nil {
			return err
		}
		set, past := q.ResumeScope, "Resumed"
		if pause {
			set, past = q.PauseScope, "Paused"
		}
		if err := set(ctx, scope); err != nil {
			return err
		}
		if scope.Key != "" || scope.Group == "" {
			past += " the"
		}
		return a.report(struct {
			queue.Scope
			Paused bool `json:"paused"`
		}{scope, pause}, "%s %v.", past, scope)
	})
}

func (a *app) limitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "limit [QUEUE]", Short: "Bound how many jobs run at once, or start in a span, on all nodes",
		Long: `Set the limit of a queue, a kind, or the keys of a group. A bound that you leave out stays as it is.
Your limit stands in for the one that the program declares, also after a restart, until --reset.`,
		Example: `  jobmill queues limit mail --concurrency 4
  jobmill queues limit --kind resize --rate 100 --per 1m
  jobmill queues limit --group tenant --key acme --concurrency 20
  jobmill queues limit mail --remove`,
	}
	named, flags := a.addScope(cmd), cmd.Flags()
	concurrency := flags.Int("concurrency", 0, "the most jobs that run at once; 0 lifts this bound")
	rate := flags.Int("rate", 0, "the most attempts that start within --per; 0 lifts this bound")
	per := flags.Duration("per", time.Second, "the span of --rate")
	remove := flags.Bool("remove", false, "remove the whole limit")
	reset := flags.Bool("reset", false, "go back to the limit that the program declares")
	cmd.MarkFlagsOneRequired("concurrency", "rate", "remove", "reset")
	cmd.MarkFlagsMutuallyExclusive("remove", "reset", "concurrency")
	cmd.MarkFlagsMutuallyExclusive("remove", "reset", "rate")
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		if flags.Changed("per") && *rate == 0 {
			return errors.New("--per needs a --rate")
		}
		scope, err := named.read(ctx, q, args)
		if err != nil {
			return err
		}
		limit, _, err := limitsOf(ctx, q, scope)
		if err != nil {
			return err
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
		if *reset {
			err = q.ResetLimit(ctx, scope)
		} else {
			err = q.OverrideLimit(ctx, scope, limit)
		}
		if err != nil {
			return err
		}
		return a.reportLimit(ctx, q, scope)
	})
}

// limitsOf returns a scope's own limit, and that together with what a key takes from its group.
func limitsOf(ctx context.Context, q *queue.Queue, scope queue.Scope) (own, applies queue.Limit, _ error) {
	settings, err := q.Settings(ctx)
	if err != nil {
		return own, applies, err
	}
	if at := slices.IndexFunc(settings.Limits, func(l queue.ScopedLimit) bool { return l.Scope == scope }); at >= 0 {
		own = settings.Limits[at].Limit
	}
	return own, settings.LimitOf(scope), nil
}

func (a *app) reportLimit(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
	own, applies, err := limitsOf(ctx, q, scope)
	set := queue.ScopedLimit{Scope: scope, Limit: own}
	switch {
	case err != nil:
		return err
	case applies == own:
		return a.report(set, "%v: %v", scope, own)
	case own == queue.Limit{}:
		return a.report(set, "%v: its group's limit now applies, which is %v", scope, applies)
	}
	return a.report(set, "%v: %v; with its group's limit, %v", scope, own, applies)
}

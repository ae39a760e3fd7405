package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
)

func (a *app) limitCommand(s subject) *cobra.Command {
	cmd := &cobra.Command{
		Use: "limit", Short: "Bound how many jobs of a " + s.noun + " run at once, or start in a span, on all nodes",
		Long: `Set a limit. A bound that you leave out stays as it is.
Your limit stands in for the one that the program declares, also after a restart, until --reset.`,
		Example: s.examples("limit", "--concurrency 4", "--rate 100 --per 1m", "--remove"),
	}
	flags, wanted := cmd.Flags(), queue.Limit{Per: time.Second}
	flags.IntVar(&wanted.Concurrency, "concurrency", 0, "the most jobs that run at once; 0 lifts this bound")
	flags.IntVar(&wanted.Rate, "rate", 0, "the most attempts that start within --per; 0 lifts this bound")
	spanFlag(cmd, &wanted.Per, "per", "the span of --rate")
	remove := flags.Bool("remove", false, "remove the whole limit")
	reset := flags.Bool("reset", false, "go back to the limit that the program declares")
	cmd.MarkFlagsOneRequired("concurrency", "rate", "remove", "reset")
	cmd.MarkFlagsMutuallyExclusive("remove", "reset", "concurrency")
	cmd.MarkFlagsMutuallyExclusive("remove", "reset", "rate")
	return a.onScope(s, cmd, func(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
		if err := checkBounds(wanted, flags.Changed("per")); err != nil {
			return err
		}
		limit, _, err := limitsOf(ctx, q, scope)
		switch {
		case err != nil:
		case *reset:
			err = q.ResetLimit(ctx, scope)
		case *remove:
			err = q.OverrideLimit(ctx, scope, queue.Limit{})
		default:
			err = q.OverrideLimit(ctx, scope, editLimit(limit, wanted, flags.Changed))
		}
		if err != nil {
			return err
		}
		defer a.noteHolds(ctx, q, scope)
		return a.reportLimit(ctx, q, scope)
	})
}

func checkBounds(wanted queue.Limit, hasPer bool) error {
	switch {
	case min(wanted.Concurrency, wanted.Rate) < 0 || max(wanted.Concurrency, wanted.Rate) > math.MaxInt32:
		return errors.New("--concurrency and --rate must be from 0 to " + number(math.MaxInt32))
	case hasPer && wanted.Rate == 0:
		return errors.New("--per needs a --rate")
	case wanted.Per < time.Millisecond || wanted.Per > longestSpan:
		return errors.New("--per must be from 1ms to " + span(longestSpan))
	}
	return nil
}

// editLimit gives a limit those of the wanted bounds whose flags were given.
func editLimit(limit, wanted queue.Limit, given func(flag string) bool) queue.Limit {
	if given("concurrency") {
		limit.Concurrency = wanted.Concurrency
	}
	if given("rate") {
		limit.Rate = wanted.Rate
	}
	if given("per") || limit.Per == 0 {
		limit.Per = wanted.Per
	}
	if limit.Rate == 0 {
		limit.Per = 0
	}
	return limit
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
		return a.report(set, "%v: %v", scope, describeLimit(own))
	case own == queue.Limit{}:
		return a.report(set, "%v: its group's limit now applies, which is %v", scope, describeLimit(applies))
	}
	return a.report(set, "%v: %v; with its group's limit, %v", scope, describeLimit(own), describeLimit(applies))
}

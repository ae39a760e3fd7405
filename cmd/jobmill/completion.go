package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
)

const completionTime = 2 * time.Second

// completing offers the names that list finds in the queue, or nothing if it cannot be opened.
func (a *app) completing(list func(context.Context, *queue.Queue) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		if cmd.PreRunE(cmd, args) == nil {
			if s, err := a.open(ctx, false); err == nil {
				_ = a.useQueue(ctx, s, queue.Config{}, func(q *queue.Queue) (err error) {
					names, err = list(ctx, q)
					return err
				})
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func namesOf[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}

func recurringNames(ctx context.Context, q *queue.Queue) ([]string, error) {
	all, err := q.Recurring(ctx)
	return namesOf(all, func(r queue.Recurring) string { return r.Name }), err
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // It fails only for a flag that cmd lacks.
}

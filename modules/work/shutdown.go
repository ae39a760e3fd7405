package work

import (
	"context"
	"errors"
	"slices"
	"time"
)

type cutoffKey struct{}

// WithCutoff returns a context that tells [WithGrace] to cut any grace short once cutoff ends.
// A host uses it to fit the drains of several triggers into one shutdown deadline. Earlier cutoffs of ctx still count.
func WithCutoff(ctx, cutoff context.Context) context.Context {
	return context.WithValue(ctx, cutoffKey{}, append(slices.Clone(cutoffsOf(ctx)), cutoff))
}

func cutoffsOf(ctx context.Context) []context.Context {
	cutoffs, _ := ctx.Value(cutoffKey{}).([]context.Context)
	return cutoffs
}

// WithGrace returns the context for a trigger's handlers. It has the values of ctx and outlives it
// by grace, or until the cutoff of [WithCutoff]; then it ends with the cause [ErrShutdown],
// or with the cutoff's own cause if it was given one. Call release when the handlers have returned.
func WithGrace(ctx context.Context, grace time.Duration) (_ context.Context, release context.CancelFunc) {
	handlers, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		for _, cutoff := range cutoffsOf(ctx) {
			if cutoff.Err() != nil {
				cancel(cutoffCause(cutoff))
			}
			forget := context.AfterFunc(cutoff, func() { cancel(cutoffCause(cutoff)) })
			defer forget()
		}
		_ = Sleep(handlers, grace) // If they have ended already, their cause stays.
		cancel(ErrShutdown)
	})
	return handlers, func() {
		stop()
		cancel(ErrShutdown)
	}
}

func cutoffCause(cutoff context.Context) error {
	if cause := context.Cause(cutoff); !errors.Is(cause, cutoff.Err()) {
		return cause
	}
	return ErrShutdown
}

// Sleep waits for d. If ctx ends first, it returns the context's cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

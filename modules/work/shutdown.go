package work

import (
	"context"
	"time"
)

type cutoffKey struct{}

// WithCutoff returns a context that tells [WithGrace] to cut any grace short once cutoff ends.
// A host uses it to fit the drains of several triggers into one shutdown deadline.
func WithCutoff(ctx, cutoff context.Context) context.Context {
	return context.WithValue(ctx, cutoffKey{}, cutoff)
}

// WithGrace returns the context for a trigger's handlers. It has the values of ctx and outlives it
// by grace, or until the cutoff of [WithCutoff]; then it ends with the cause [ErrShutdown].
// Call release when the handlers have returned.
func WithGrace(ctx context.Context, grace time.Duration) (_ context.Context, release context.CancelFunc) {
	handlers, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	var cutoff <-chan struct{}
	if c, ok := ctx.Value(cutoffKey{}).(context.Context); ok {
		cutoff = c.Done()
	}
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
		case <-cutoff:
		case <-handlers.Done():
		}
		cancel(ErrShutdown)
	})
	return handlers, func() {
		stop()
		cancel(ErrShutdown)
	}
}

// Sleep waits for d. If ctx ends first, it returns the context's cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

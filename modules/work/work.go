// Package work defines the handler that every jobmill trigger calls, and the policy around it:
// timeouts, attempts, backoff, panic recovery, logs, spans and metrics.
//
// A handler speaks through its error. Nil means done, a plain error asks for a retry,
// and [Permanent] and [Snooze] override that, also when wrapped.
package work

import (
	"context"
	"slices"
)

// Handler processes one item. It should return soon after ctx ends.
// A trigger may call it from many goroutines at once.
type Handler[T any] func(ctx context.Context, item T) error

// Middleware wraps a handler. It runs once per attempt, inside the timeout and the panic recovery.
type Middleware[T any] func(next Handler[T]) Handler[T]

// Chain wraps handler in middleware; the first one listed is the outermost.
func Chain[T any](handler Handler[T], middleware ...Middleware[T]) Handler[T] {
	for _, wrap := range slices.Backward(middleware) {
		handler = wrap(handler)
	}
	return handler
}

type attemptKey struct{}

// Attempt returns the number of the attempt that a handler is making, starting at 1.
func Attempt(ctx context.Context) int {
	if attempt, ok := ctx.Value(attemptKey{}).(int); ok {
		return attempt
	}
	return 1
}

package work

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
)

// Config describes a [Runner].
type Config struct {
	Trigger   string // It names what starts the handler, such as "queue" or "cron". It labels logs, spans and metrics.
	Name      string // It names the handler, and labels them too. Keep the set of names small.
	Policy    Policy
	Telemetry Telemetry

	// Describe returns what identifies the current item, for logs and spans. Nil adds nothing.
	Describe func(ctx context.Context) []slog.Attr
	// Recount returns the number that an attempt counts as once it has failed, for a trigger whose items
	// can earn fresh attempts as they run. Nil leaves the number as it is.
	Recount func(ctx context.Context, attempt int) int
}

// Runner calls a handler under a [Policy] and reports each attempt. Triggers are built on it.
// It is safe for concurrent use.
type Runner[T any] struct {
	handler  Handler[T]
	policy   Policy
	observer *observer
}

// NewRunner checks cfg and returns a Runner for handler.
func NewRunner[T any](handler Handler[T], cfg Config) (*Runner[T], error) {
	if handler == nil {
		return nil, errors.New("the handler is nil; pass a func(context.Context, T) error")
	}
	if err := cfg.Policy.Validate(); err != nil {
		return nil, err
	}
	observer, err := newObserver(cfg)
	if err != nil {
		return nil, err
	}
	return &Runner[T]{handler: handler, policy: cfg.Policy, observer: observer}, nil
}

// Policy returns the policy that r applies.
func (r *Runner[T]) Policy() Policy { return r.policy }

// WithMaxAttempts returns a Runner like r for items that carry their own attempt limit.
func (r *Runner[T]) WithMaxAttempts(n int) *Runner[T] {
	clone := *r
	clone.policy.MaxAttempts = n
	return &clone
}

// Attempt makes the given attempt (counted from 1), and blocks until the handler ends. The handler runs on a
// goroutine of its own, so whatever it does fails only this attempt, with an error that is [Safe].
// A failure after ctx has ended is Interrupted, unless it is permanent or a snooze.
// Attempt logs every failure, so the caller need not.
func (r *Runner[T]) Attempt(ctx context.Context, item T, attempt int) Result {
	ended := make(chan Result, 1)
	go r.AttemptInline(ctx, item, attempt, func(result Result) { ended <- result })
	return <-ended
}

// AttemptInline is [Runner.Attempt] without the cost of a goroutine. It runs the handler on the calling one, and
// then calls done, once. If the handler calls runtime.Goexit, done still gets the failure, but AttemptInline
// does not return: the goroutine ends after done.
func (r *Runner[T]) AttemptInline(ctx context.Context, item T, attempt int, done func(Result)) {
	if attempt != Attempt(ctx) {
		ctx = context.WithValue(ctx, attemptKey{}, attempt)
	}
	ctx, started := r.observer.begin(ctx, attempt)
	call, cancel := r.withTimeout(ctx)
	guard(func() error { return r.handler(call, item) }, func(err error) {
		err = r.markTimeout(call, err)
		cancel()
		if recount := r.observer.cfg.Recount; err != nil && recount != nil {
			attempt = recount(ctx, attempt)
		}
		result := r.policy.Decide(attempt, err)
		if (result.Verdict == Retry || result.Verdict == Failed) && ctx.Err() != nil && !IsPermanent(err) {
			result = Result{Verdict: Interrupted, Err: err}
		}
		r.observer.end(ctx, attempt, started, result)
		done(result)
	})
}

// Do makes attempts, and sleeps between them, until the verdict is Succeeded, Failed or Interrupted.
func (r *Runner[T]) Do(ctx context.Context, item T) Result {
	for attempt := 1; ; {
		result := r.Attempt(ctx, item, attempt)
		switch result.Verdict {
		case Retry:
			attempt++
		case Snoozed:
		default:
			return result
		}
		if cause := Sleep(ctx, result.Delay); cause != nil {
			return Result{Verdict: Interrupted, Err: fmt.Errorf("%w; the last attempt ended with: %w", cause, result.Err)}
		}
	}
}

func (r *Runner[T]) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.policy.Timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, r.policy.Timeout, ErrTimeout)
}

// markTimeout adds [ErrTimeout] to the error of a handler whose context ran out.
func (r *Runner[T]) markTimeout(ctx context.Context, err error) error {
	if err != nil && r.policy.Timeout > 0 && errors.Is(context.Cause(ctx), ErrTimeout) && !errors.Is(err, ErrTimeout) {
		return fmt.Errorf("%w after %v: %w", ErrTimeout, r.policy.Timeout, err)
	}
	return err
}

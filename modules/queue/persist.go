package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// callTimeout is how long a caller waits for a busy or unreachable database, at most.
const callTimeout = 30 * time.Second

// storeRetryDelay is the wait after the given number of store failures in a row.
func storeRetryDelay(failures int) time.Duration {
	return work.Backoff{Initial: 20 * time.Millisecond, Max: 2 * time.Second}.Delay(failures)
}

func transient(err error) bool { return errors.Is(err, ErrBusy) || errors.Is(err, ErrNoReply) }

// persist repeats a store call through transient errors, for up to callTimeout.
// If any try may have written, its error wraps ErrNoReply.
func persist[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	return persistFor(ctx, callTimeout, call)
}

func persistFor[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	unconfirmed := false
	for failures := 1; ; failures++ {
		value, err := call(ctx)
		if err == nil {
			return value, nil
		}
		unconfirmed = unconfirmed || errors.Is(err, ErrNoReply)
		if transient(err) {
			if work.Sleep(ctx, storeRetryDelay(failures)) == nil {
				continue
			}
			if !errors.Is(err, ctx.Err()) {
				err = fmt.Errorf("%w: %w", ctx.Err(), err)
			}
		}
		if unconfirmed && !errors.Is(err, ErrNoReply) {
			err = fmt.Errorf("%w, and then: %w", ErrNoReply, err)
		}
		return value, err
	}
}

// read makes one call that needs only the prefix, and says what failed.
func read[T any](ctx context.Context, q *Queue, what string, call func(ctx context.Context, prefix string) (T, error)) (T, error) {
	value, err := persist(ctx, func(ctx context.Context) (T, error) { return call(ctx, q.cfg.Prefix) })
	if err != nil {
		err = fmt.Errorf("queue: %s: %w", what, err)
	}
	return value, err
}

// change is read for a call that writes, which inside Complete would wait for itself.
func change[T any](ctx context.Context, q *Queue, what string, call func(ctx context.Context, prefix string) (T, error)) (none T, _ error) {
	if insideComplete(ctx) {
		return none, fmt.Errorf("queue: %s: inside Complete this would wait for Complete's own transaction; do it before or after", what)
	}
	defer q.wakeWorkers()
	return read(ctx, q, what, call)
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

// CallTimeout is how long a caller waits for a busy or unreachable database, at most.
const CallTimeout = 30 * time.Second

// RetryDelay is the wait after the given number of store failures in a row.
func RetryDelay(failures int) time.Duration {
	return work.Backoff{Initial: 20 * time.Millisecond, Max: 2 * time.Second}.Delay(failures)
}

// lockedDelay is the wait before another try at a row that an open transaction holds.
func lockedDelay(tries int) time.Duration { return min(RetryDelay(tries), 250*time.Millisecond) }

// Transient reports whether a store's error may pass.
func Transient(err error) bool {
	return errors.Is(err, driver.ErrBusy) || errors.Is(err, driver.ErrNoReply)
}

// Persist repeats a call that only reads through transient errors, for up to [CallTimeout].
func Persist[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	for failures := 1; ; failures++ {
		value, err := call(ctx)
		if !Transient(err) {
			return value, err
		}
		if err := pause(ctx, RetryDelay(failures), err); err != nil {
			return value, err
		}
	}
}

// pause waits before another try. If ctx ends first, it returns the last try's error together with the context's.
func pause(ctx context.Context, delay time.Duration, last error) error {
	switch {
	case work.Sleep(ctx, delay) == nil && ctx.Err() == nil:
		return nil
	case errors.Is(last, ctx.Err()):
		return last
	}
	return fmt.Errorf("%w: %w", ctx.Err(), last)
}

// Read answers a query from the store or a replica, and rides out transient errors.
func (e *Engine) Read(ctx context.Context, reader driver.Reader, query *driver.Query) (*driver.Rows, error) {
	return Persist(ctx, func(ctx context.Context) (*driver.Rows, error) { return reader.Read(ctx, e.Prefix, query) })
}

// Sooner returns the shorter of two waits, of which zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// until returns the wait from now to a time, which is zero only if that time is [driver.Never].
func until(at, now driver.Time) time.Duration {
	if at == driver.Never {
		return 0
	}
	return max(at.Sub(now), time.Microsecond)
}

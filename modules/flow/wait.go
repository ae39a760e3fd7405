package flow

import (
	"context"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/durable"
)

// ErrTimeout is in the [*StepError] of a [Wait] that got no signal in time.
var ErrTimeout = durable.ErrTimeout

// Sleep returns nil once d has passed since the flow first came here, on the database's clock.
// Until then it returns [ErrSuspended].
func Sleep(ctx context.Context, name string, d time.Duration) error {
	run, err := durable.Begin(ctx, "Sleep")
	if err != nil {
		return err
	}
	return run.Sleep(ctx, name, d)
}

// Wait returns the value of the signal with this name, which may have been sent before. Until it comes, Wait returns
// [ErrSuspended]. If timeout has passed since the flow first came here, the error wraps [ErrTimeout],
// and the signal is refused from then on. A timeout of zero means none.
func Wait[T any](ctx context.Context, name string, timeout time.Duration) (T, error) {
	return Receive[T](ctx, name, name, timeout)
}

// Receive is [Wait] with a name for the step apart from that of the signal. So a flow can wait for one signal
// again after a timeout, or take many in a loop. Signals of one name arrive in the order in which they were sent.
func Receive[T any](ctx context.Context, step, signal string, timeout time.Duration) (value T, _ error) {
	run, err := durable.Begin(ctx, "Wait")
	if err != nil {
		return value, err
	}
	if timeout == 0 {
		timeout = queue.Forever
	}
	data, err := run.Wait(ctx, step, signal, timeout)
	return decode[T](step, data, err)
}

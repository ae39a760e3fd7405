package flow

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/durable"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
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
//
// A signal that does not decode into T ends the wait with an error, which names the commands that make the flow wait again.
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
	replaying := !run.Progressed()
	data, err := run.Wait(ctx, step, signal, timeout)
	if err != nil || data == nil {
		return value, err
	}
	var received T
	if err := json.Unmarshal(data, &received); err != nil {
		justCame := replaying && run.Progressed() // This wait is the first step that the attempt has stored.
		return value, wrongSignal(ctx, step, signal, justCame, fmt.Errorf("does not decode into %T: %w", value, err))
	}
	return received, nil
}

// wrongSignal returns the error of a wait whose signal does not decode, with the commands that lead out.
//
// A signal that has just come fails the job at once, since no further attempt would get another. An older one may have
// decoded until a deployment changed the type. Its error is retried, so that a rollback comes before any compensation.
func wrongSignal(ctx context.Context, step, signal string, justCame bool, problem error) error {
	job, _ := queue.Current(ctx)
	id := job.ID.String()
	commands := fmt.Sprintf("  jobmill jobs retry-from %s\n  jobmill jobs signal %s JSON",
		redact.ShellArguments(id, step), redact.ShellArguments(id, signal))
	problem = fmt.Errorf("flow: step %q: the signal %q %w", step, signal, problem)
	if justCame {
		return work.Permanent(fmt.Errorf("%w\nOnce the job has failed, make it wait again, and send the right value:\n%s",
			problem, commands))
	}
	return fmt.Errorf("%w\nIf a deployment has changed the type, roll it back. If the signal is wrong, cancel the job, which runs its "+
		"compensations. Once it has ended, make it wait again, and send the right value:\n  jobmill jobs cancel %s\n%s",
		problem, id, commands)
}

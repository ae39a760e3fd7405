package flow

import (
	"context"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/durable"
)

// Child is a job that a flow has started.
type Child struct {
	ID   queue.ID
	step string
}

// Start enqueues a job of any kind exactly once, however often the handler runs. Cancelling the flow cancels the job.
// If another job holds its unique key, the flow gets that one, which it can await but never cancels.
func Start(ctx context.Context, name string, job queue.Spec) (Child, error) {
	run, err := durable.Begin(ctx, "Start")
	if err != nil {
		return Child{}, err
	}
	id, err := run.Start(ctx, name, job)
	if err != nil {
		return Child{}, err
	}
	return Child{ID: id, step: name}, nil
}

// Await returns what a child gave to [queue.SetResult], or the zero R, even if that job has been purged since.
// Until the child ends it returns [ErrSuspended]. If the child did not succeed, the error is a [*StepError].
func Await[R any](ctx context.Context, child Child) (result R, _ error) {
	run, err := durable.Begin(ctx, "Await")
	if err != nil {
		return result, err
	}
	data, err := run.Await(child.step)
	return decode[R](child.step, data, err)
}

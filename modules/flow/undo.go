package flow

import (
	"context"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/durable"
)

// Undo registers a compensation for the step before it. If the job fails for good or is cancelled, the handler runs
// once more, up to where it had come and without running any step. Then its compensations run as durable steps,
// the latest first, and only then does the job end.
//
// A compensation has 10 attempts unless it has [Attempts]. If it fails for good, the job is Failed with an error that
// names it, and a retry goes on from that compensation. A retry after all have run goes back to the first step
// that was undone.
//
// If the compensation cannot be registered, no further step runs and the attempt fails.
func Undo(ctx context.Context, name string, fn func(context.Context) error, options ...UndoOption) {
	run, err := durable.Begin(ctx, "Undo")
	if err != nil {
		durable.Fail(ctx, err)
		queue.Log(ctx).ErrorContext(ctx, "a compensation was not registered", "error", err)
		return
	}
	s := settingsOf(options)
	run.Undo(ctx, name, s.undoes, s.policy, withoutResult(fn))
}

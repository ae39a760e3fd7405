package conformance

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func childCases() []testCase {
	return []testCase{
		{"ChildrenStartOnceAndOutliveTheirPurge", childResults},
		{"AFailedChildIsStartedAgainByARetry", failedChild},
		{"CancellingOrDeletingAFlowCancelsItsChildren", cancelledChildren},
		{"TheHolderOfAChildsKeyIsAwaitedButNotCancelled", sharedChild},
		{"RetentionRemovesEverything", retention},
	}
}

// sumOf is a flow that starts some errands, rests, and adds up their results.
func sumOf(errands int, rest time.Duration, options ...queue.Option) work.Handler[int] {
	return func(ctx context.Context, _ int) (err error) {
		children := make([]flow.Child, errands)
		for i := range children {
			children[i], err = flow.Start(ctx, strconv.Itoa(i), errand.Job(i+1, options...))
			if err != nil {
				return err
			}
		}
		if err := flow.Sleep(ctx, "rest", rest); err != nil {
			return err
		}
		sum := 0
		for _, child := range children {
			result, err := flow.Await[int](ctx, child)
			if err != nil {
				return err
			}
			sum += result
		}
		return queue.SetResult(ctx, sum)
	}
}

func (f *fixture) errands(states ...queue.State) int {
	page, err := f.q.List(f.ctx, queue.Filter{Kind: string(errand), States: states}, queue.Page{})
	require.NoError(f, err)
	return len(page.Jobs)
}

func childResults(f *fixture) {
	require.NoError(f, f.q.SetRetention(f.ctx, queue.Succeeded, day))
	f.errand = queue.SetResult[int]
	f.process = sumOf(5, 0)
	f.store.loseReplies.Store(true)
	assert.JSONEq(f, "15", string(f.expect(f.start(), queue.Succeeded).Result))
	f.store.loseReplies.Store(false)
	assert.Equal(f, 5, f.errands())

	f.process = sumOf(3, 30*day)
	id := f.start()
	f.pass(2 * day)
	assert.Zero(f, f.errands())
	f.pass(28 * day)
	assert.JSONEq(f, "6", string(f.expect(id, queue.Succeeded).Result))
}

func failedChild(f *fixture) {
	f.process = sumOf(2, 0)
	f.errand = func(ctx context.Context, n int) error {
		if n == 1 {
			return work.Permanent(errBroken)
		}
		return queue.SetResult(ctx, n)
	}
	id := f.start()
	assert.Regexp(f, `step "0" failed: job \S+ ended as failed: it is broken`, f.expect(id, queue.Failed).LastError())
	f.errand = queue.SetResult[int]
	require.NoError(f, f.q.Retry(f.ctx, id))
	f.pass(0)
	assert.JSONEq(f, "3", string(f.expect(id, queue.Succeeded).Result))
	assert.Equal(f, 3, f.errands())
}

func cancelledChildren(f *fixture) {
	f.process = sumOf(2, 0)
	f.errand = func(ctx context.Context, n int) error {
		if n == 1 {
			flow.Undo(ctx, "undo", f.noting("undo", nil))
		}
		return errors.Join(flow.Sleep(ctx, "rest", day), queue.SetResult(ctx, n))
	}
	cancelled, deleted := f.start(), f.start()
	assert.Equal(f, []string{`the child "0"`, `the child "1"`}, f.expect(cancelled, queue.Scheduled).Flow.WaitsFor())
	require.NoError(f, errors.Join(f.q.Cancel(f.ctx, cancelled), f.q.Delete(f.ctx, deleted)))
	assert.Equal(f, 2, f.errands(queue.Cancelled))
	f.pass(0)
	assert.Equal(f, 4, f.errands(queue.Cancelled))
	f.happened("undo", "undo")

	require.NoError(f, f.q.Retry(f.ctx, cancelled))
	f.pass(0)
	f.pass(day)
	assert.JSONEq(f, "3", string(f.expect(cancelled, queue.Succeeded).Result))
}

func sharedChild(f *fixture) {
	holder, err := errand.Enqueue(f.ctx, f.q, 7, queue.Unique("shared"), queue.After(day))
	require.NoError(f, err)
	f.process, f.errand = sumOf(1, 0, queue.Unique("shared")), queue.SetResult[int]
	cancelled, patient := f.start(), f.start()
	require.NoError(f, f.q.Cancel(f.ctx, cancelled))
	f.expect(holder.ID, queue.Scheduled)
	f.pass(day)
	assert.JSONEq(f, "7", string(f.expect(patient, queue.Succeeded).Result))
}

func retention(f *fixture) {
	require.NoError(f, errors.Join(f.q.SetRetention(f.ctx, queue.Succeeded, day),
		f.q.SetRetention(f.ctx, queue.Cancelled, day)))
	f.errand = queue.SetResult[int]
	f.process = func(ctx context.Context, n int) error {
		return errors.Join(f.doUndoably(ctx, "charge"), waitAndKeep(ctx, day), sumOf(2, 0)(ctx, n))
	}
	id, neverStarted := f.enqueue(), f.enqueue()
	require.NoError(f, errors.Join(flow.Signal(f.ctx, f.q, id, "go", 1), flow.Signal(f.ctx, f.q, id, "unheard", 1),
		flow.Signal(f.ctx, f.q, neverStarted, "go", 1), f.q.Cancel(f.ctx, neverStarted)))
	f.pass(0)
	f.expect(id, queue.Succeeded)
	assert.NotZero(f, f.leftovers())
	f.pass(2 * day)
	assert.Zero(f, f.leftovers())
}

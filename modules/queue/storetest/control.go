package storetest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

func controlCases() []testCase {
	return []testCase{
		{"CancelReachesAHandlerOnAnotherNode", cancelReachesAHandlerOnAnotherNode},
		{"EachActionKnowsItsStates", eachActionKnowsItsStates},
		{"LostRepliesRepeatNoAction", lostRepliesRepeatNoAction},
		{"BulkActionsTouchOnlyTheirMatches", bulkActionsTouchOnlyTheirMatches},
		{"ABulkActionFollowsMovingJobsOnlyIfTheyStillMatch", aBulkActionFollowsMovingJobsOnlyIfTheyStillMatch},
		{"AConfirmedActionSparesEachJobThatCameToMatch", aConfirmedActionSparesEachJobThatCameToMatch},
		{"OnFailedHearsOfErrorsAndCrashes", onFailedHearsOfErrorsAndCrashes},
		{"OnFailedGetsTheJobAsItFailed", onFailedGetsTheJobAsItFailed},
		{"ARetryWaitsForTheCancelledHandler", aRetryWaitsForTheCancelledHandler},
		{"ABulkRetryRunsParentsFirst", aBulkRetryRunsParentsFirst},
		{"ABulkActionChangesNoMoreThanWasConfirmed", aBulkActionChangesNoMoreThanWasConfirmed},
		{"AConfirmedCancelSparesAJobRetriedSince", aConfirmedCancelSparesAJobRetriedSince},
		{"AJobThatMissesItsDeadlineExpires", aJobThatMissesItsDeadlineExpires},
	}
}

func cancelReachesAHandlerOnAnotherNode(f *fixture) {
	started, ends := make(chan int, 2), make(chan error, 6)
	stop := f.newNode(queue.Config{}).serve(queue.WorkerConfig{Slots: 2, Lease: time.Hour},
		func(ctx context.Context, n int) error {
			started <- n
			<-ctx.Done()
			ends <- context.Cause(ctx)
			if err := queue.SaveCheckpoint(ctx, 7); err != nil {
				ends <- err // The job is gone.
			}
			if err := queue.Complete(context.WithoutCancel(ctx), f.write(n)); !errors.Is(err, queue.ErrLeaseLost) {
				ends <- errors.New("the call of Complete was not refused")
			}
			return errors.New("this must not be retried")
		})
	ids := f.enqueueMany(2)
	receive(f, started)
	receive(f, started)
	f.NoError(errors.Join(f.q.Cancel(f.ctx, ids[0]), f.q.Delete(f.ctx, ids[1])))
	for range 3 {
		f.ErrorIs(receive(f, ends), queue.ErrCancelled)
	}
	f.NoError(stop())
	f.Empty(ends)
	f.Equal(queue.Counts{queue.Cancelled: 1}, f.counts())
	f.Equal("it was cancelled on request", f.job(ids[0]).Reason)
	f.Equal("7", string(f.job(ids[0]).Checkpoint), "what it saved as it was cancelled is kept")
	f.Empty(f.written())
	_, err := queue.Await[int](f.ctx, f.q, ids[0])
	f.ErrorAs(err, new(*queue.UnsuccessfulError))
}

func eachActionKnowsItsStates(f *fixture) {
	id := f.enqueue(1, queue.After(time.Hour), queue.MaxAttempts(1))
	f.ErrorIs(f.q.Retry(f.ctx, id), queue.ErrWrongState)
	f.NoError(f.q.RunNow(f.ctx, id))
	f.NoError(f.q.RunNow(f.ctx, id))
	f.workOff(new(tally).failing(1))
	f.ErrorContains(f.q.Cancel(f.ctx, id), "it is failed")
	f.ErrorIs(f.q.RunNow(f.ctx, id), queue.ErrWrongState)

	f.NoError(f.q.Retry(f.ctx, id))
	job := f.job(id)
	f.Equal([]any{queue.Ready, 0, 1}, []any{job.State, job.Attempt, len(job.Errors)})
	f.NoError(f.q.Cancel(f.ctx, id))
	f.NoError(f.q.Cancel(f.ctx, id))
	f.Empty(f.newPuppet(time.Minute).exchange(10))
	f.NoError(f.q.Delete(f.ctx, id))
	for action := queue.Cancel; action <= queue.Delete; action++ {
		f.ErrorIs(f.q.Apply(f.ctx, action, id), queue.ErrNotFound)
		f.ErrorIs(f.q.Apply(f.ctx, action, queue.ID{}), queue.ErrNotFound)
	}
	f.Empty(f.counts())
}

func lostRepliesRepeatNoAction(f *fixture) {
	id := f.enqueue(1, queue.After(time.Hour))
	f.store.loseReplies.Store(true)
	f.NoError(errors.Join(f.q.RunNow(f.ctx, id), f.q.Cancel(f.ctx, id), f.q.Retry(f.ctx, id), f.q.Cancel(f.ctx, id)))
	f.store.loseReplies.Store(false)

	targets := []rules.Target{{ID: id, At: driver.TimeOf(f.job(id).At)}}
	for _, want := range []error{nil, queue.ErrWrongState} {
		refusals, _, err := engine.New(f.store, "").Act(f.ctx, rules.Retry, queue.Retry.States(), targets)
		f.NoError(err)
		f.Equal([]error{want}, refusals)
		f.pass(.1)
		f.workOff(new(tally).failing(1))
	}
	f.Len(f.job(id).Errors, 1)
	f.store.loseReplies.Store(true)
	f.NoError(f.q.Delete(f.ctx, id))
}

func bulkActionsTouchOnlyTheirMatches(f *fixture) {
	const many = 1100 // That is more than one transaction takes.
	applyAll := func(action queue.Action, filter queue.Filter) int {
		changed, err := f.q.ApplyAll(f.ctx, action, filter)
		f.NoError(err)
		return changed
	}
	f.enqueueMany(many, queue.On("bulk"), queue.After(time.Hour))
	parent := f.submit(other.Job(1, queue.On("bulk")))[0].ID
	f.enqueue(2, queue.WaitFor(queue.OnSuccess, parent))

	f.Equal(many, applyAll(queue.RunNow, queue.Filter{}))
	f.Equal(many+1, applyAll(queue.Cancel, queue.Filter{Queue: "bulk"}))
	f.Equal(many, applyAll(queue.Delete, queue.Filter{Kind: "task", Queue: "bulk", States: []queue.State{queue.Cancelled}}))
	f.Equal(2, applyAll(queue.Retry, queue.Filter{States: []queue.State{queue.Cancelled}}))
	f.Equal(queue.Counts{queue.Ready: 1, queue.Waiting: 1}, f.counts())

	_, err := f.q.ApplyAll(f.ctx, queue.Delete, queue.Filter{})
	f.ErrorContains(err, "name their states")
	_, err = f.q.ApplyAll(f.ctx, queue.Cancel, queue.Filter{States: []queue.State{queue.Failed}})
	f.ErrorIs(err, queue.ErrWrongState)
}

func aConfirmedActionSparesEachJobThatCameToMatch(f *fixture) {
	running := f.enqueueMany(4)
	p := f.newPuppet(time.Hour)
	claims := p.exchange(len(running))
	f.enqueue(1, queue.WaitFor(queue.OnSuccess, claims[0].Job), queue.After(time.Hour))
	f.enqueue(2, queue.WaitFor(queue.OnSuccess, claims[0].Job), queue.On("unserved"))
	f.enqueue(3, queue.Replace("k"), queue.On("other"))
	// The second is due at the count, though nothing has moved it yet.
	matching := []queue.ID{
		f.enqueue(5, queue.After(time.Hour)), f.enqueue(6, queue.After(f.seconds(.5)), queue.On("unserved")),
	}
	f.pass(.6)
	asOf, err := f.q.Now(f.ctx)
	f.NoError(err)

	f.pass(.1)
	f.enqueue(7, queue.Replace("k"), queue.On("unserved"))
	p.exchange(0, ending(claims[0], queue.Succeeded), ending(claims[1], queue.Ready),
		rules.Outcome{Claim: claims[2], State: queue.Scheduled, Delay: time.Hour, Error: "again"},
		rules.Outcome{Claim: claims[3], State: queue.Scheduled, Delay: time.Hour, Refund: true})
	f.Equal(queue.Counts{queue.Succeeded: 1, queue.Ready: 4, queue.Scheduled: 4}, f.counts())

	for _, state := range []queue.State{queue.Scheduled, queue.Ready} {
		changed, err := f.q.ApplyAsOf(f.ctx, queue.Cancel, queue.Filter{States: []queue.State{state}}, asOf)
		f.NoError(err)
		f.Equal(1, changed, state)
	}
	f.expect(queue.Cancelled, matching...)
}

func aBulkActionFollowsMovingJobsOnlyIfTheyStillMatch(f *fixture) {
	const many = 1100 // That is more than one transaction takes.
	f.enqueueMany(many)
	p := f.newPuppet(time.Hour)
	asOf, err := f.q.Now(f.ctx)
	f.NoError(err)
	f.pass(.1)
	startedSince := p.take().Job
	addedSince := f.enqueue(0)

	changed, err := f.q.ApplyAsOf(f.ctx, queue.Cancel, queue.Filter{States: []queue.State{queue.Running}}, asOf)
	f.NoError(err)
	f.Zero(changed)

	// A job starts, and so moves to another part of the list.
	start := sync.OnceFunc(func() {
		f.pass(.1)
		p.take()
	})
	f.store.onWrite(func(*driver.Change) { start() })
	changed, err = f.q.ApplyAsOf(f.ctx, queue.Cancel, queue.Filter{Kind: "task"}, asOf)
	f.NoError(err)
	f.Equal(many, changed)
	f.expect(queue.Cancelled, startedSince)
	f.expect(queue.Ready, addedSince)
}

func onFailedHearsOfErrorsAndCrashes(f *fixture) {
	crashed := f.enqueue(1, queue.MaxAttempts(1))
	f.newPuppet(f.seconds(1)).take()
	failed := f.enqueue(2, queue.MaxAttempts(2))
	f.enqueue(3)

	heard := make(chan *queue.Job, 10)
	n := f.newNode(queue.Config{OnFailed: func(ctx context.Context, job *queue.Job) error {
		if info, _ := queue.Current(ctx); info.Attempt == 1 {
			return errors.New("the hook is retried too")
		}
		heard <- job
		return nil
	}})
	stop := n.serve(queue.WorkerConfig{}, func(_ context.Context, n int) error {
		if n == 2 {
			return errors.New("boom")
		}
		return nil
	})
	causes := map[queue.ID]string{}
	for range 2 {
		job := receive(f, heard)
		f.Equal(queue.Failed, job.State)
		causes[job.ID] = job.LastError()
	}
	f.Equal("boom", causes[failed])
	f.Contains(causes[crashed], "crashed")
	f.NoError(stop())
	f.Equal(queue.Counts{queue.Failed: 2, queue.Succeeded: 3}, f.counts())
}

func onFailedGetsTheJobAsItFailed(f *fixture) {
	f.limit(queue.Scope{Kind: rules.FailureHook}, queue.Limit{Rate: 1, Per: time.Hour})
	var heard []*queue.Job
	n := f.newNode(queue.Config{OnFailed: func(_ context.Context, job *queue.Job) error {
		heard = append(heard, job)
		return nil
	}})
	var id queue.ID
	for range 2 { // The hook of the first uses up the rate, so that of the second waits.
		id = f.enqueue(1)
		n.workOff(new(tally).failing(1))
	}
	failed := f.job(id)
	f.Len(heard, 1)

	f.pass(.1)
	f.NoError(f.q.Retry(f.ctx, id))
	n.workOff(func(ctx context.Context, _ int) error { return queue.SetResult(ctx, "mended") })
	f.expect(queue.Succeeded, id)
	f.limit(queue.Scope{Kind: rules.FailureHook}, queue.Limit{})
	n.workOff(new(tally).handle)
	f.Len(heard, 2)
	f.Equal(failed, heard[1])
}

func aRetryWaitsForTheCancelledHandler(f *fixture) {
	id := f.enqueue(1)
	first, second := f.newPuppet(time.Minute), f.newPuppet(f.seconds(.5))
	claim := first.take()
	f.NoError(errors.Join(f.q.Cancel(f.ctx, id), f.q.Retry(f.ctx, id)))
	f.expect(queue.Waiting, id)
	f.Empty(second.exchange(1))

	first.exchange(0, ending(claim, queue.Failed))
	f.Equal(1, second.take().Attempt())
	f.NoError(errors.Join(f.q.Cancel(f.ctx, id), f.q.Retry(f.ctx, id)))
	f.serve(queue.WorkerConfig{}, new(tally).handle) // This handler never returns, and its worker is lost.
	f.succeededCleanly(id)
}

func aBulkRetryRunsParentsFirst(f *fixture) {
	parent := f.enqueue(1)
	child := f.enqueue(2, queue.WaitFor(queue.OnEnd, parent))
	batch := task.Batch(queue.OnEnd, 4)
	f.submit(batch, task.Job(3, queue.InBatch(batch.ID())))
	failAll := new(tally).failing(1, 2, 3, 4)
	f.workOff(failAll)
	f.pass(.1)
	f.NoError(f.q.Retry(f.ctx, parent)) // It fails again, and so comes after its child in the list.
	f.workOff(failAll)

	changed, err := f.q.ApplyAll(f.ctx, queue.Retry, queue.Filter{States: []queue.State{queue.Failed}})
	f.NoError(err)
	f.Equal(4, changed)
	f.expect(queue.Waiting, child, batch.ID())
	f.workOff(new(tally).handle)
	f.Equal(queue.Counts{queue.Succeeded: 4}, f.counts())
}

func aBulkActionChangesNoMoreThanWasConfirmed(f *fixture) {
	const counted = 1200
	f.enqueueMany(counted)
	filter := queue.Filter{States: []queue.State{queue.Ready}}
	tx, err := f.DB.BeginTx(f.ctx, nil)
	f.NoError(err)
	defer tx.Rollback()
	f.pass(.1)
	late, err := task.EnqueueTx(f.ctx, f.q, tx, -1) // It is stamped before the count, and commits after it.
	f.NoError(err)
	f.pass(.1)
	confirmed := queue.Confirmed{Within: time.Nanosecond}
	confirmed.AsOf, err = f.q.Now(f.ctx)
	f.NoError(err)
	confirmed.Count, _, err = f.q.CountFor(f.ctx, queue.Delete, filter)
	f.NoError(err)
	f.NoError(tx.Commit())

	f.store.onWrite(func(*driver.Change) { f.pass(.01) })
	var parts []int
	for more := true; more; more = confirmed.After != nil {
		var changed int
		changed, confirmed.After, err = f.q.ApplyConfirmed(f.ctx, queue.Delete, filter, confirmed)
		f.NoError(err)
		confirmed.Count -= changed
		parts = append(parts, changed)
	}
	f.Equal([]int{queue.MaxPage, counted - queue.MaxPage}, parts)
	f.Equal([]queue.ID{late.ID}, f.pageThrough(filter, queue.Page{}))
}

func aConfirmedCancelSparesAJobRetriedSince(f *fixture) {
	retried := f.enqueue(1)
	f.workOff(new(tally).failing(1))
	counted := f.enqueue(2)
	asOf, err := f.q.Now(f.ctx)
	f.NoError(err)
	f.pass(.1)
	f.NoError(f.q.Retry(f.ctx, retried))
	_, err = f.q.ApplyAsOf(f.ctx, queue.Cancel, queue.Filter{}, asOf)
	f.NoError(err)
	f.expect(queue.Cancelled, counted)
	f.expect(queue.Ready, retried)
}

func aJobThatMissesItsDeadlineExpires(f *fixture) {
	p := f.newPuppet(time.Minute)
	started := f.enqueue(1, queue.StartWithin(f.seconds(3)))
	p.exchange(0, rules.Outcome{Claim: p.take(), State: queue.Scheduled, Delay: f.seconds(4), Error: "once"})
	late := f.enqueueMany(3, queue.StartWithin(f.seconds(1)))
	unserved := f.enqueue(4, queue.On("unserved"), queue.StartBy(time.Now().Add(f.seconds(6))))
	f.enqueue(5, queue.StartWithin(time.Hour))
	f.pass(2)
	f.Equal([]int{5}, f.payloads(p.exchange(1)))
	f.expect(queue.Expired, late...)

	var runs tally
	f.serve(queue.WorkerConfig{}, runs.handle)
	f.Equal("it did not start by its deadline", f.await(unserved, queue.Expired).Reason)
	f.await(started, queue.Succeeded)
	f.NoError(f.q.Retry(f.ctx, late[2]))
	f.await(late[2], queue.Succeeded)
	f.Equal([]int{1, 2}, runs.list())
}

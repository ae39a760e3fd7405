package storetest

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func closureCases() []testCase {
	return []testCase{
		{"AKindOrAKeyCanBePaused", aKindOrAKeyCanBePaused},
		{"ABreakerHoldsJobsBackUntilAProbeSucceeds", aBreakerHoldsJobsBack},
		{"AHandlerHoldsBackItsKey", aHandlerHoldsBackItsKey},
		{"JobsStartOnlyInTheirWindow", jobsStartOnlyInTheirWindow},
		{"AnOperatorsLimitOutlivesTheProgramsOwn", anOperatorsLimitOutlives},
	}
}

func aKindOrAKeyCanBePaused(f *fixture) {
	for scope, free := range map[queue.Scope][]int{
		{Kind: "other"}: {0, 1, 2}, {Group: "tenant", Key: "a"}: {0, 2, 3}, {Group: "tenant"}: {0, 3},
	} {
		f.NoError(f.q.PauseScope(f.ctx, scope))
		receipts := f.submit(task.Job(0), task.Job(1, tenant("a")), task.Job(2, tenant("b")), other.Job(3))
		var runs tally
		f.workOff(runs.handle)
		f.ElementsMatch(free, runs.list())
		f.Contains(f.job(receipts[1].ID).Held+f.job(receipts[3].ID).Held, "is paused")
		f.NoError(f.q.ResumeScope(f.ctx, scope))
		f.workOff(runs.handle)
		f.Len(runs.list(), 4)
	}
	f.ErrorContains(f.q.PauseScope(f.ctx, queue.Scope{Group: "tenant", Key: "a "}), "spaces")
}

// callsOnce makes the attempts that can start now, one at a time, and returns how many there were.
func (n *node) callsOnce(handler work.Handler[int]) int {
	var runs tally
	w := n.worker(queue.WorkerConfig{Slots: 1, Lease: time.Minute, Backoff: work.Constant(time.Minute)})
	task.Handle(w, func(ctx context.Context, number int) error {
		runs.add(number)
		return handler(ctx, number)
	})
	_, err := w.RunUntilIdle(n.f.ctx)
	n.f.NoError(err)
	return len(runs.list())
}

func aBreakerHoldsJobsBack(f *fixture) {
	const jobs, failures = 10, 3
	dead := func(context.Context, int) error { return errors.New("connection refused") }
	var revived tally
	second := f.newNode(queue.Config{})
	for _, scope := range []queue.Scope{{Queue: "default"}, {Kind: "task"}, {Group: "tenant"}} {
		f.NoError(f.q.SetBreaker(f.ctx, scope, queue.Breaker{Failures: failures, Probe: time.Hour}))
		ids := f.enqueueMany(jobs, tenant("a"))
		f.Equal(failures, f.callsOnce(dead))
		f.Zero(second.callsOnce(dead))
		held := f.job(ids[jobs-1])
		f.Zero(held.Attempt)
		f.Contains(held.Held, "breaker open")

		free := f.enqueue(0, tenant("b"))
		f.callsOnce(revived.handle)
		f.Equal(scope.Group != "", f.job(free).State == queue.Succeeded, "each key has its own breaker")

		f.skipAhead(time.Hour + time.Minute)
		f.Equal(1, second.callsOnce(dead))
		f.skipAhead(time.Hour + time.Minute)
		f.serveUntil(revived.handle, append(ids, free)...)
		f.NoError(f.q.SetBreaker(f.ctx, scope, queue.Breaker{}))
	}
}

// serveUntil runs a worker until the jobs have succeeded.
func (n *node) serveUntil(handler work.Handler[int], ids ...queue.ID) {
	stop := n.serve(queue.WorkerConfig{Lease: time.Minute}, handler)
	for _, id := range ids {
		n.await(id, queue.Succeeded)
	}
	n.f.NoError(stop())
}

func aHandlerHoldsBackItsKey(f *fixture) {
	ids, free := f.enqueueMany(3, tenant("a")), f.enqueue(9, tenant("b"))
	f.Equal(2, f.callsOnce(func(ctx context.Context, n int) error {
		if n == 9 {
			return nil
		}
		return queue.HoldKey(ctx, time.Hour)
	}))
	f.expect(queue.Succeeded, free)
	f.Contains(f.job(ids[2]).Held, "held back")
	f.skipAhead(time.Hour + time.Minute)
	var runs tally
	f.serveUntil(runs.handle, ids...)
	f.Equal(1, f.job(ids[0]).Attempt)
}

func jobsStartOnlyInTheirWindow(f *fixture) {
	now, err := f.q.Now(f.ctx)
	f.NoError(err)
	window := queue.Window{From: now.Add(2 * time.Hour).Format("15:04"), To: now.Add(4 * time.Hour).Format("15:04")}
	f.NoError(f.q.SetWindow(f.ctx, queue.Scope{Kind: "task"}, window))
	receipts := f.submit(task.Job(0), other.Job(1))
	var runs tally
	f.workOff(runs.handle)
	f.Equal([]int{1}, runs.list())
	f.Contains(f.job(receipts[0].ID).Held, "its kind is outside its window (daily, "+window.From)

	f.skipAhead(3 * time.Hour)
	f.workOff(runs.handle)
	f.skipAhead(2 * time.Hour)
	f.enqueue(2)
	f.workOff(runs.handle)
	f.Equal([]int{1, 0}, runs.list())
	f.ErrorContains(f.q.SetWindow(f.ctx, queue.Scope{Kind: "task"}, queue.Window{From: "9am"}), "09:00")
}

func anOperatorsLimitOutlives(f *fixture) {
	scope, declared := queue.Scope{Kind: "task"}, queue.Limit{Concurrency: 4}
	inForce := func() queue.Limit {
		f.NoError(f.q.SetLimit(f.ctx, scope, declared)) // A program does this at each start.
		settings, err := f.q.Settings(f.ctx)
		f.NoError(err)
		return settings.LimitOf(scope)
	}
	f.Equal(declared, inForce())
	for _, override := range []queue.Limit{{}, {Concurrency: 1}} {
		f.NoError(f.q.OverrideLimit(f.ctx, scope, override))
		f.Equal(override, inForce())
	}
	f.enqueueMany(5)
	f.Len(f.newPuppet(time.Hour).exchange(5), 1)
	f.NoError(f.q.ResetLimit(f.ctx, scope))
	f.Equal(declared, inForce())
}

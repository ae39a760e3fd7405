package storetest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func crashCases() []testCase {
	return []testCase{
		{"ALoneJobLosesItsLastAttempt", aLoneJobLosesItsLastAttempt},
		{"AKillerFailsAndItsNeighboursDoNot", aKillerFailsAndItsNeighboursDoNot},
		{"NoJobIsBlamedForAnotherQueuesCrash", noJobIsBlamedForAnotherQueuesCrash},
		{"AProcessRunsOneSuspectAtATime", aProcessRunsOneSuspectAtATime},
	}
}

func aLoneJobLosesItsLastAttempt(f *fixture) {
	id := f.enqueue(1, queue.MaxAttempts(1))
	f.newPuppet(f.seconds(1)).take()
	var runs tally
	f.serve(queue.WorkerConfig{}, runs.handle)
	job := f.await(id, queue.Failed)
	f.Equal([]int{1, 1}, []int{job.Attempt, job.Crashes})
	f.Contains(job.Errors[0].Text, "crashed")
	f.Empty(runs.list())
}

func aKillerFailsAndItsNeighboursDoNot(f *fixture) {
	const killer = 99
	id := f.enqueue(killer, queue.MaxAttempts(4))
	f.enqueueMany(3, queue.MaxAttempts(1))

	lives := 0
	for ; f.counts().Unfinished() > 0; lives++ {
		f.Less(lives, 10)
		n := f.newNode(queue.Config{})
		stop := n.serve(queue.WorkerConfig{}, func(ctx context.Context, job int) error {
			if job == killer {
				n.store.cutOff.Store(true)
			}
			return work.Sleep(ctx, f.seconds(1))
		})
		f.until("the node is dead or done", func() bool { return n.store.cutOff.Load() || f.counts().Unfinished() == 0 })
		_ = stop() // A dead node cannot store its outcomes.
	}
	f.Equal(queue.Counts{queue.Succeeded: 3, queue.Failed: 1}, f.counts())
	job := f.job(id)
	f.Equal([]any{queue.Failed, 4, 4}, []any{job.State, job.Attempt, job.Crashes})
}

func noJobIsBlamedForAnotherQueuesCrash(f *fixture) {
	innocent, killer := f.newNode(queue.Config{Prefix: "billing"}), f.newNode(queue.Config{Prefix: "shipping"})
	id := innocent.enqueue(1, queue.MaxAttempts(1))
	stopInnocent := innocent.serve(queue.WorkerConfig{}, new(tally).taking(time.Hour))
	innocent.await(id, queue.Running) // So far it is alone in its process.

	crashed := make(chan struct{})
	killer.enqueue(2)
	stopKiller := killer.serve(queue.WorkerConfig{}, func(context.Context, int) error {
		innocent.store.cutOff.Store(true)
		killer.store.cutOff.Store(true)
		close(crashed)
		return nil
	})
	receive(f, crashed)
	_, _ = stopInnocent(), stopKiller() // A dead process cannot store its outcomes.

	restarted := f.newNode(queue.Config{Prefix: "billing"})
	restarted.serve(queue.WorkerConfig{}, new(tally).handle)
	job, err := restarted.q.Wait(f.ctx, id)
	f.NoError(err)
	f.Equal([]any{queue.Succeeded, 1}, []any{job.State, job.Crashes})
}

func aProcessRunsOneSuspectAtATime(f *fixture) {
	f.enqueueMany(4)
	f.makeSuspects(4)
	var running, overlaps atomic.Int64
	for range 2 {
		f.newNode(queue.Config{}).serve(queue.WorkerConfig{Lease: time.Minute}, func(ctx context.Context, _ int) error {
			overlaps.Add(running.Add(1) - 1)
			defer running.Add(-1)
			return work.Sleep(ctx, f.seconds(.5))
		})
	}
	f.awaitCount(queue.Succeeded, 4)
	f.Zero(overlaps.Load())
}

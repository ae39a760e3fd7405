package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

func orderCases() []testCase {
	return []testCase{
		{"AKeyKeepsItsOrderAcrossKindsPrioritiesAndRetries", aKeyKeepsItsOrder},
		{"ProducersAndWorkersOnManyNodesKeepEachKeysOrder", manyNodesKeepEachKeysOrder},
		{"AFailedJobHoldsItsKey", aFailedJobHoldsItsKey},
		{"JobsBehindAHeadCountAndSayWhy", jobsBehindAHeadCount},
		{"ABulkRetryKeepsTheOrder", aBulkRetryKeepsTheOrder},
		{"TheNextJobWaitsForAHandlerThatWasStopped", theNextJobWaitsForAStoppedHandler},
		{"OrderFollowsTransactionsAndReplacements", orderFollowsTransactions},
	}
}

func inOrder(key string) queue.Option { return queue.Ordered("tenant", key) }

func aKeyKeepsItsOrder(f *fixture) {
	f.submit(task.Job(0, inOrder("a")), other.Job(1, inOrder("a"), queue.Priority(-5)),
		task.Job(2, inOrder("a"), queue.Priority(9)))
	last := f.enqueue(3, inOrder("a"))
	var runs tally
	handler := func(_ context.Context, n int) error {
		if runs.add(n) == 1 && n == 1 {
			return errors.New("503")
		}
		return nil
	}
	w := f.worker(queue.WorkerConfig{})
	task.Handle(w, handler)
	other.Handle(w, handler)
	f.run(w)
	f.await(last, queue.Succeeded)
	f.Equal([]int{0, 1, 1, 2, 3}, runs.list())
}

func manyNodesKeepEachKeysOrder(f *fixture) {
	const keys, each = 4, 25
	var runs [keys]tally
	var producers sync.WaitGroup
	errs := make([]error, keys)
	for key := range keys {
		n := f.newNode(queue.Config{})
		n.serve(queue.WorkerConfig{Lease: time.Minute}, func(_ context.Context, number int) error {
			runs[number/each].add(number % each)
			return nil
		})
		producers.Go(func() {
			for i := 0; i < each && errs[key] == nil; i++ {
				_, errs[key] = task.Enqueue(f.ctx, n.q, key*each+i, inOrder(fmt.Sprint(key)))
			}
		})
	}
	producers.Wait()
	f.NoError(errors.Join(errs...))
	f.awaitCount(queue.Succeeded, keys*each)
	for key := range keys {
		f.Equal(sequence(each), runs[key].list())
	}
}

func aFailedJobHoldsItsKey(f *fixture) {
	for _, action := range []queue.Action{queue.Retry, queue.Cancel, queue.Delete} {
		var runs tally
		head, next := f.enqueue(0, inOrder("a"), queue.MaxAttempts(1)), f.enqueue(1, inOrder("a"))
		f.workOff(runs.failing(0))
		f.expect(queue.Failed, head)
		f.expect(queue.Ready, next)
		f.NoError(f.q.Apply(f.ctx, action, head))
		f.workOff(runs.handle)
		f.expect(queue.Succeeded, next)
		f.Equal(action == queue.Retry, slices.Equal(runs.list(), []int{0, 0, 1}))
	}

	var runs tally
	skipped, next := f.enqueue(0, inOrder("a"), queue.SkipIfFailed(), queue.MaxAttempts(1)), f.enqueue(1, inOrder("a"))
	f.workOff(runs.failing(0))
	f.expect(queue.Succeeded, next)
	f.ErrorIs(f.q.Cancel(f.ctx, skipped), queue.ErrWrongState)
}

func jobsBehindAHeadCount(f *fixture) {
	head := f.enqueue(0, inOrder("a"), queue.After(time.Hour))
	behind := f.enqueueMany(3, inOrder("a"))
	f.enqueue(7, tenant("b"), queue.On("unserved"))
	f.NoError(f.q.Cancel(f.ctx, behind[0]))
	f.pass(1)
	var runs tally
	f.workOff(runs.handle)
	f.Empty(runs.list(), "a cancellation in the middle lets nothing overtake the head")

	job := f.job(behind[2])
	f.Equal([]any{queue.Ready, head}, []any{job.State, job.Behind})
	f.Contains(job.Held, head.String()+", which is scheduled")
	queues, err := f.q.Queues(f.ctx)
	f.NoError(err)
	f.Equal(2, queues[0].Counts[queue.Ready])
	f.GreaterOrEqual(queues[0].OldestAge, f.seconds(1))

	backlogs, err := f.q.Backlogs(f.ctx)
	f.NoError(err)
	f.Len(backlogs, 2)
	f.Equal([]any{"a", 2, "b", 1}, []any{
		backlogs[0].Scope.Key, backlogs[0].Ready, backlogs[1].Scope.Key, backlogs[1].Ready,
	})
	f.GreaterOrEqual(backlogs[0].OldestAge, f.seconds(1))
	f.Equal([]int{1, 2}, f.list(queue.Filter{LimitKey: "tenant:a", States: []queue.State{queue.Ready}}))
	for key, want := range map[string]int{"tenant:a": 4, "tenant": 5, "tenant:c": 0, "ten": 0} {
		count, _, err := f.q.Count(f.ctx, queue.Filter{LimitKey: key})
		f.NoError(err)
		f.Equal(want, count, key)
	}
}

func aBulkRetryKeepsTheOrder(f *fixture) {
	ids := f.enqueueMany(8, inOrder("a"))
	for _, i := range []int{5, 0, 3, 7, 1} {
		f.NoError(f.q.Cancel(f.ctx, ids[i]))
	}
	f.enqueue(8, inOrder("a"))
	retried, err := f.q.ApplyAll(f.ctx, queue.Retry, queue.Filter{States: []queue.State{queue.Cancelled}})
	f.NoError(err)
	f.Equal(5, retried)
	var runs tally
	f.workOff(runs.handle)
	f.Equal(sequence(9), runs.list())
}

func theNextJobWaitsForAStoppedHandler(f *fixture) {
	p := f.newPuppet(time.Hour)
	for _, action := range []queue.Action{queue.Cancel, queue.Delete} {
		for _, enqueuedBefore := range []bool{true, false} {
			head := f.enqueue(0, inOrder("a"))
			claim := p.take()
			if enqueuedBefore {
				f.enqueue(1, inOrder("a"))
			}
			f.NoError(f.q.Apply(f.ctx, action, head))
			if !enqueuedBefore {
				f.enqueue(1, inOrder("a"))
			}
			f.Empty(p.exchange(1))
			p.exchange(0, ending(claim, queue.Ready))
			p.exchange(0, ending(p.take(), queue.Succeeded))
		}
	}
}

func orderFollowsTransactions(f *fixture) {
	f.enqueue(0, inOrder("a"), queue.Unique("first"))
	for n, commits := range []bool{false, true} {
		tx, err := f.DB.BeginTx(f.ctx, nil)
		f.NoError(err)
		_, err = task.EnqueueTx(f.ctx, f.q, tx, 1+n, inOrder("a"))
		f.NoError(err)
		if commits {
			f.NoError(tx.Commit())
		} else {
			f.NoError(tx.Rollback())
		}
	}
	f.enqueue(9, inOrder("a"), queue.Replace("first"))
	var runs tally
	f.workOff(func(ctx context.Context, n int) error {
		runs.add(n)
		return queue.Complete(ctx, f.write(n))
	})
	f.Equal([]int{9, 2}, runs.list())

	batch := task.Batch(queue.OnEnd, 0, inOrder("a"))
	_, err := f.q.Enqueue(f.ctx, batch, task.Job(1, inOrder("a"), queue.InBatch(batch.ID())))
	f.ErrorIs(err, queue.ErrCycle)
}

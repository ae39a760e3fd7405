package storetest

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func handlerCases() []testCase {
	return []testCase{
		{"ACallOfManyTakesOneSlot", aCallOfManyTakesOneSlot},
		{"ACallWaitsForMore", aCallWaitsForMore},
		{"OneBadItemCostsTheOthersNoAttempt", oneBadItemCostsNoAttempt},
		{"OneCompleteFinishesACall", oneCompleteFinishesACall},
		{"ACancelledItemStopsNoOther", aCancelledItemStopsNoOther},
		{"OlderPayloadsAreUpgradedAndNewerLeftAlone", payloadsChange},
		{"AFailedJobsPayloadCanBeEdited", aPayloadCanBeEdited},
	}
}

func (n *node) workOffMany(most int, handler work.Handler[[]int]) {
	w := n.worker(queue.WorkerConfig{Lease: time.Minute, Backoff: work.Constant(time.Hour)})
	task.HandleMany(w, most, handler)
	_, err := w.RunUntilIdle(n.f.ctx)
	n.f.NoError(err)
}

func aCallOfManyTakesOneSlot(f *fixture) {
	f.enqueueMany(25)
	sizes, release := make(chan int, 3), make(chan struct{})
	w := f.worker(queue.WorkerConfig{Slots: 2, Lease: time.Minute})
	task.HandleMany(w, 10, func(ctx context.Context, numbers []int) error {
		sizes <- len(numbers)
		select {
		case <-release:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	f.run(w)
	f.Equal([]int{10, 10}, []int{receive(f, sizes), receive(f, sizes)})
	f.pass(1)
	f.Equal(queue.Counts{queue.Running: 20, queue.Ready: 5}, f.counts())
	close(release)
	f.Equal(5, receive(f, sizes))
	f.awaitCount(queue.Succeeded, 25)
}

func aCallWaitsForMore(f *fixture) {
	calls := make(chan []int, 1)
	serve := func(wait time.Duration) (stop func() error) {
		w := f.worker(queue.WorkerConfig{Slots: 1, Lease: time.Minute})
		task.HandleMany(w, 3, func(_ context.Context, numbers []int) error {
			calls <- numbers
			return nil
		}, queue.WaitForMore(wait))
		return f.run(w)
	}
	stop := serve(time.Hour)
	for n := range 2 {
		f.await(f.enqueue(n), queue.Running)
	}
	f.enqueue(2)
	f.Equal(sequence(3), receive(f, calls), "a full call waits no longer")
	f.await(f.enqueue(3), queue.Running)
	f.NoError(stop())
	f.Equal([]int{3}, receive(f, calls), "nor does one at shutdown")

	serve(f.seconds(2))
	job := f.await(f.enqueue(4), queue.Succeeded)
	f.GreaterOrEqual(job.At.Sub(job.StartedAt), f.seconds(2))
}

func oneBadItemCostsNoAttempt(f *fixture) {
	const spoils, failsItself = 5, 2
	ids := f.enqueueMany(8)
	garbled := f.submit(queue.Kind[string](task).Job("text"))[0].ID
	f.workOffMany(100, func(ctx context.Context, numbers []int) error {
		if at := slices.Index(numbers, failsItself); at >= 0 {
			queue.FailItem(ctx, at, work.Permanent(errors.New("no such account")))
		}
		if slices.Contains(numbers, spoils) {
			panic("the whole call fails")
		}
		return queue.SetResult(queue.Item(ctx, 0), "first")
	})
	f.Equal(queue.Counts{queue.Succeeded: 6, queue.Scheduled: 1, queue.Failed: 2}, f.counts())
	for n, id := range ids {
		job := f.job(id)
		f.Equal(1, job.Attempt)
		f.Equal(n == spoils || n == failsItself, job.ErrorCount == 1, "job %d", n)
	}
	f.JSONEq(`"first"`, string(f.job(ids[0]).Result))
	f.Contains(f.job(garbled).LastError(), "does not decode")
}

func oneCompleteFinishesACall(f *fixture) {
	ids := f.enqueueMany(4)
	var calls tally
	f.workOffMany(4, func(ctx context.Context, numbers []int) error {
		calls.add(len(numbers))
		queue.FailItem(ctx, 0, errors.New("later"))
		err := queue.Complete(ctx, func(tx *sql.Tx) (err error) {
			for _, n := range numbers[1:] {
				err = errors.Join(err, f.write(n)(tx))
			}
			return err
		})
		return errors.Join(err, errors.New("an error after Complete changes nothing"))
	})
	f.Equal([]int{4}, calls.list())
	f.ElementsMatch([]int{1, 2, 3}, f.written())
	f.expect(queue.Scheduled, ids[0])
	f.expect(queue.Succeeded, ids[1:]...)
}

func aCancelledItemStopsNoOther(f *fixture) {
	ids := f.enqueueMany(3)
	w := f.worker(queue.WorkerConfig{Lease: time.Minute})
	task.HandleMany(w, 3, func(ctx context.Context, numbers []int) error {
		if slices.Contains(numbers, 1) {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	f.run(w)
	f.await(ids[1], queue.Running)
	f.NoError(f.q.Cancel(f.ctx, ids[1]))
	f.succeededCleanly(ids[0])
	f.succeededCleanly(ids[2])
}

func payloadsChange(f *fixture) {
	type first struct{ Name string }
	type second struct{ FullName string }
	const old, present, newer = queue.Kind[first]("user"), queue.Kind[second]("user@2"), queue.Kind[int]("user@3")
	receipts := f.submit(old.Job(first{"Ada"}), present.Job(second{"Bo"}), newer.Job(1),
		queue.Kind[first](present).Job(first{"Cy"}))
	names := make(chan string, len(receipts))
	w := f.worker(queue.WorkerConfig{Slots: 1, Lease: time.Minute})
	present.Handle(w, func(_ context.Context, user second) error {
		names <- user.FullName
		return nil
	}, queue.Strict(), queue.Upgrade(1, func(user first) (second, error) { return second{user.Name}, nil }))
	_, err := w.RunUntilIdle(f.ctx)
	f.NoError(err)
	f.Equal([]string{"Ada", "Bo"}, []string{receive(f, names), receive(f, names)})
	left := f.job(receipts[2].ID)
	f.Equal([]any{"user", false, 0}, []any{left.Kind, left.State.Finished(), left.Attempt})
	f.Contains(f.job(receipts[3].ID).LastError(), `unknown field "Name"`)

	w = f.worker(queue.WorkerConfig{Lease: time.Minute})
	present.Handle(w, func(context.Context, second) error { return nil })
	tooOld := f.submit(old.Job(first{"Di"}))[0].ID
	_, err = w.RunUntilIdle(f.ctx)
	f.NoError(err)
	f.Contains(f.job(tooOld).LastError(), "queue.Upgrade from version 1")
}

func aPayloadCanBeEdited(f *fixture) {
	var runs tally
	head, next := f.enqueue(0, inOrder("a"), queue.MaxAttempts(1)), f.enqueue(1, inOrder("a"))
	f.ErrorIs(f.q.RetryWith(f.ctx, next, json.RawMessage("5")), queue.ErrWrongState)
	f.workOff(runs.failing(0))
	f.ErrorContains(f.q.RetryWith(f.ctx, head, json.RawMessage("{")), "JSON")
	f.NoError(f.q.RetryWith(f.ctx, head, json.RawMessage("7")))
	f.workOff(runs.failing(0))
	f.Equal([]int{0, 7, 1}, runs.list())
	f.Equal(1, f.job(head).ErrorCount)
}

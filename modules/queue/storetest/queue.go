package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

func queueCases() []testCase {
	return []testCase{
		{"ADeadLetterKeepsEachAttemptsError", aDeadLetterKeepsEachAttemptsError},
		{"AnUndecodablePayloadFailsAtOnce", anUndecodablePayloadFailsAtOnce},
		{"BadInputIsRefusedAndFailsNoOtherCaller", badInputIsRefusedAndFailsNoOtherCaller},
		{"ACallerWhoLeavesLateLearnsTheID", aCallerWhoLeavesLateLearnsTheID},
		{"ManyNodesRunEachJobOnce", manyNodesRunEachJobOnce},
		{"SlotsAreFilledAndNeverExceeded", slotsAreFilledAndNeverExceeded},
		{"OwnJobsNeedNoPoll", ownJobsNeedNoPoll},
		{"TheLongestDurationsAreHonoured", theLongestDurationsAreHonoured},
		{"ShutdownIsBoundedWithoutADatabase", shutdownIsBoundedWithoutADatabase},
	}
}

func aDeadLetterKeepsEachAttemptsError(f *fixture) {
	id, permanent := f.enqueue(1, queue.MaxAttempts(4)), f.enqueue(2)
	f.serve(queue.WorkerConfig{Timeout: f.seconds(2)}, func(ctx context.Context, n int) error {
		if n == 2 {
			return fmt.Errorf("wrapped: %w", work.Permanent(errors.New("hopeless")))
		}
		info, _ := queue.Current(ctx)
		switch work.Attempt(ctx) {
		case 1:
			return fmt.Errorf("job %v, attempt %d of %d; Password=hunter2", info.ID, info.Attempt, info.MaxAttempts)
		case 2:
			panic("boom")
		case 3:
			runtime.Goexit()
		}
		<-ctx.Done()
		return ctx.Err()
	})
	job := f.await(id, queue.Failed)
	f.Equal(4, job.Attempt)
	f.Len(job.Errors, 4)
	for i, want := range []string{
		fmt.Sprintf("job %v, attempt 1 of 4; Password=***", id), "panic: boom", "goroutine exited", "timed out",
	} {
		f.Equal(i+1, job.Errors[i].Attempt)
		f.Contains(job.Errors[i].Text, want)
	}
	f.Contains(job.Errors[1].Stack, "aDeadLetterKeepsEachAttemptsError")
	f.GreaterOrEqual(job.Errors[1].At.Sub(job.Errors[0].At), f.seconds(.1), "the backoff")
	f.NotContains(f.logs.String(), "hunter2")

	job = f.await(permanent, queue.Failed)
	f.Equal([]any{1, "wrapped: hopeless"}, []any{job.Attempt, job.Errors[0].Text})
}

func anUndecodablePayloadFailsAtOnce(f *fixture) {
	receipt, err := queue.Kind[string](task).Enqueue(f.ctx, f.q, "no number")
	f.NoError(err)
	next := f.enqueue(1)
	var runs tally
	f.serve(queue.WorkerConfig{Slots: 1}, runs.handle)
	f.await(next, queue.Succeeded)
	job := f.await(receipt.ID, queue.Failed)
	f.Equal(1, job.Attempt)
	f.Contains(job.Errors[0].Text, "does not decode into int")
	f.Equal([]int{1}, runs.list())
}

func badInputIsRefusedAndFailsNoOtherCaller(f *fixture) {
	cancelled, cancel := context.WithCancel(f.ctx)
	cancel()
	calls := []struct {
		ctx  context.Context
		spec queue.Spec
		want string
	}{
		{f.ctx, queue.Kind[string]("big").Job(strings.Repeat("x", 1<<20-2)), ""},
		{f.ctx, queue.Kind[string]("big").Job(strings.Repeat("x", 1<<20-1)), "the limit is 1048576"},
		{f.ctx, queue.Kind[int]("").Job(1), "invalid name: kind"},
		{f.ctx, queue.Kind[int]("a\x1b[2J").Job(1), `kind "a\x1b[2J"`},
		{f.ctx, task.Job(1, queue.On("trailing ")), "invalid name: queue"},
		{f.ctx, task.Job(1, queue.MaxAttempts(0)), "MaxAttempts is 0"},
		{f.ctx, task.Job(1, queue.Priority(1001)), "Priority is 1001"},
		{f.ctx, queue.Kind[chan int]("chan").Job(nil), "does not encode"},
		{
			f.ctx, queue.Kind[struct{ to string }]("hidden").Job(struct{ to string }{"ada"}),
			"none of its fields is exported",
		},
		{cancelled, task.Job(1), "context canceled"},
		{f.ctx, task.Job(1), ""},
	}
	errs := make([]error, len(calls))
	var callers sync.WaitGroup
	for i, call := range calls {
		callers.Go(func() { _, errs[i] = f.q.Enqueue(call.ctx, task.Job(0), call.spec) })
	}
	callers.Wait()
	for i, call := range calls {
		if call.want == "" {
			f.NoError(errs[i])
		} else {
			f.ErrorContains(errs[i], call.want)
		}
	}
	f.Equal(queue.Counts{queue.Ready: 4}, f.counts())
}

func aCallerWhoLeavesLateLearnsTheID(f *fixture) {
	ctx, cancel := context.WithCancel(f.ctx)
	left := make(chan struct{})
	f.store.onWrite(func(*driver.Change) {
		cancel()
		<-left
	})
	spec := task.Job(1)
	_, err := f.q.Enqueue(ctx, spec)
	close(left)
	var unknown *queue.OutcomeUnknownError
	f.ErrorAs(err, &unknown)
	f.ErrorIs(err, context.Canceled)
	f.Equal([]queue.ID{spec.ID()}, unknown.IDs)

	_, err = f.q.Enqueue(f.ctx, spec)
	f.NoError(err)
	f.Equal(queue.Counts{queue.Ready: 1}, f.counts())
}

func manyNodesRunEachJobOnce(f *fixture) {
	const nodes, callers, each = 3, 8, 10
	var runs tally
	var producers sync.WaitGroup
	errs := make([]error, nodes*callers*each)
	for i := range nodes {
		n := f.newNode(queue.Config{})
		n.serve(queue.WorkerConfig{Lease: time.Minute}, func(ctx context.Context, job int) error {
			runs.add(job)
			if job%2 == 0 {
				return nil
			}
			return queue.Complete(ctx, f.write(job))
		})
		for caller := range callers {
			producers.Go(func() {
				for k := range each {
					job := (i*callers+caller)*each + k
					_, errs[job] = task.Enqueue(f.ctx, n.q, job)
				}
			})
		}
	}
	producers.Wait()
	f.NoError(errors.Join(errs...))
	f.awaitCount(queue.Succeeded, len(errs))
	f.ElementsMatch(sequence(len(errs)), runs.list())
	f.Len(f.written(), len(errs)/2)
}

func slotsAreFilledAndNeverExceeded(f *fixture) {
	f.enqueueMany(25)
	started, release := make(chan int, 25), make(chan struct{})
	f.serve(queue.WorkerConfig{}, func(ctx context.Context, n int) error {
		started <- n
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	})
	for range 10 {
		receive(f, started)
	}
	f.pass(2)
	f.Equal(queue.Counts{queue.Running: 10, queue.Ready: 15}, f.counts())
	release <- struct{}{}
	f.Equal(10, receive(f, started))
	f.Equal(queue.Counts{queue.Succeeded: 1, queue.Running: 10, queue.Ready: 14}, f.counts())
}

func ownJobsNeedNoPoll(f *fixture) {
	started := make(chan int, 2)
	f.serve(queue.WorkerConfig{PollInterval: time.Hour, Lease: time.Hour}, func(_ context.Context, n int) error {
		started <- n
		return nil
	})
	f.pass(1)
	f.enqueue(1)
	f.Equal(1, receive(f, started))
	f.pass(1)
	f.enqueue(2, queue.After(f.seconds(1)))
	f.Equal(2, receive(f, started))
}

func theLongestDurationsAreHonoured(f *fixture) {
	const longest, slow, snoozing, failing = time.Duration(math.MaxInt64), 1, 2, 3
	later := []queue.ID{f.enqueue(0, queue.After(longest)), f.enqueue(snoozing), f.enqueue(failing)}
	healthy := f.enqueue(slow, queue.StartBy(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
	f.serve(queue.WorkerConfig{Timeout: longest, Backoff: work.Constant(longest)}, func(ctx context.Context, n int) error {
		switch n {
		case snoozing:
			return work.Snooze(longest)
		case failing:
			return errors.New("once")
		}
		return work.Sleep(ctx, 1500*time.Millisecond+f.seconds(3)) // That is longer than a stuck handler is given.
	})
	f.succeededCleanly(healthy)
	for _, id := range later {
		f.Greater(f.await(id, queue.Scheduled).At.Year(), time.Now().Year()+290)
	}
	f.Len(f.list(queue.Filter{Since: time.Unix(-1<<40, 0), Until: time.Unix(1<<50, 0)}), 4)
}

func shutdownIsBoundedWithoutADatabase(f *fixture) {
	id := f.enqueue(1)
	var runs tally
	stopBusy := f.serve(queue.WorkerConfig{Lease: time.Minute}, runs.taking(time.Hour))
	f.await(id, queue.Running)
	stopIdle := f.newNode(queue.Config{}).serve(queue.WorkerConfig{Grace: time.Hour, Lease: time.Minute}, runs.handle)
	f.pass(1)
	defer f.BlockWrites()()

	began := time.Now()
	f.NoError(stopIdle())
	f.ErrorContains(stopBusy(), "will run again")
	f.Less(time.Since(began), 20*time.Second)
}

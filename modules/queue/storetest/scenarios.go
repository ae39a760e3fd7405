package storetest

import (
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// These cases are ways in which job systems have failed their users. The lease is 3 s.
func scenarioCases() []testCase {
	return []testCase{
		{"S01_ALongJobStartsOnce", aLongJobStartsOnce},
		{"S02_AThawedNodeCannotUndoItsSuccessor", aThawedNodeCannotUndoItsSuccessor},
		{"S03_ADrainingNodeKeepsItsLease", aDrainingNodeKeepsItsLease},
		{"S04_ShutdownRefundsTheAttempt", shutdownRefundsTheAttempt},
		{"S05_AStuckHandlerHoldsUpNothing", aStuckHandlerHoldsUpNothing},
		{"S06_LostRepliesChangeNothing", lostRepliesChangeNothing},
		{"S07_AJobFollowsItsTransaction", aJobFollowsItsTransaction},
		{"S08_ALockedDatabaseCausesNoRerun", aLockedDatabaseCausesNoRerun},
		{"S09_AHostileErrorIsCleanedAndCut", aHostileErrorIsCleanedAndCut},
		{"S10_NodesBehindTheDatabasesClock", func(f *fixture) { onlyTheDatabasesClockCounts(f, 5*time.Minute) }},
		{"S10_NodesAheadOfTheDatabasesClock", func(f *fixture) { onlyTheDatabasesClockCounts(f, -5*time.Minute) }},
	}
}

// succeededCleanly waits for the job, and checks that it took one attempt and no rescue.
func (f *fixture) succeededCleanly(id queue.ID) *queue.Job {
	f.t.Helper()
	job := f.await(id, queue.Succeeded)
	f.Equal(1, job.Attempt)
	f.Zero(job.Crashes)
	f.Empty(job.Errors)
	return job
}

func (f *fixture) serveOnTwoNodes(handler work.Handler[int]) {
	f.serve(queue.WorkerConfig{}, handler)
	f.newNode(queue.Config{}).serve(queue.WorkerConfig{}, handler)
}

func aLongJobStartsOnce(f *fixture) {
	var runs tally
	f.serveOnTwoNodes(runs.taking(f.seconds(15)))
	f.succeededCleanly(f.enqueue(1))
	f.Equal([]int{1}, runs.list())
}

func aThawedNodeCannotUndoItsSuccessor(f *fixture) {
	id := f.enqueue(1)
	a := f.newNode(queue.Config{})
	cause, lateWrite := make(chan error, 1), make(chan error, 1)
	stopA := a.serve(queue.WorkerConfig{}, func(ctx context.Context, _ int) error {
		a.store.cutOff.Store(true)
		<-ctx.Done()
		cause <- context.Cause(ctx)
		lateWrite <- queue.Complete(context.WithoutCancel(ctx), f.write(1))
		return work.Permanent(errors.New("from A"))
	})
	f.await(id, queue.Running)

	takenOver, finish := make(chan struct{}), make(chan struct{})
	f.serve(queue.WorkerConfig{}, func(ctx context.Context, _ int) error {
		close(takenOver)
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return queue.Complete(ctx, f.write(2))
	})
	receive(f, takenOver)
	a.store.cutOff.Store(false)
	f.ErrorIs(receive(f, cause), queue.ErrLeaseLost)
	f.ErrorIs(receive(f, lateWrite), queue.ErrLeaseLost)
	f.NoError(stopA())
	f.Equal(queue.Running, f.job(id).State)

	close(finish)
	job := f.await(id, queue.Succeeded)
	f.Equal(2, job.Attempt)
	f.Len(job.Errors, 1)
	f.NotContains(job.Errors[0].Text, "from A")
	f.Equal([]int{2}, f.written())
}

func aDrainingNodeKeepsItsLease(f *fixture) {
	var onA, onB tally
	id := f.enqueue(1)
	stopA := f.serve(queue.WorkerConfig{Grace: f.seconds(20), Queues: []string{"default", "a"}}, onA.taking(f.seconds(12)))
	f.until("A has started the job", func() bool { return len(onA.list()) == 1 })
	f.newNode(queue.Config{}).serve(queue.WorkerConfig{}, onB.handle)

	stopped := make(chan error, 1)
	go func() { stopped <- stopA() }()
	f.pass(1)
	untouched := f.enqueue(2, queue.On("a"))
	f.NoError(receive(f, stopped))
	f.Equal(queue.Succeeded, f.job(id).State)
	f.succeededCleanly(id)
	f.Equal(queue.Ready, f.job(untouched).State)
	f.Equal([]int{1}, onA.list())
	f.Empty(onB.list())
}

func shutdownRefundsTheAttempt(f *fixture) {
	var runs tally
	id := f.enqueue(1, queue.MaxAttempts(1))
	stop := f.serve(queue.WorkerConfig{Grace: f.seconds(1)}, runs.taking(time.Hour))
	f.until("the job has started", func() bool { return len(runs.list()) == 1 })
	f.NoError(stop())
	job := f.job(id)
	f.Equal([]any{queue.Ready, 0}, []any{job.State, job.Attempt})

	f.newNode(queue.Config{}).serve(queue.WorkerConfig{}, runs.handle)
	f.succeededCleanly(id)
	f.Equal([]int{1, 1}, runs.list())
}

func aStuckHandlerHoldsUpNothing(f *fixture) {
	stuck := f.enqueue(-1)
	f.enqueueMany(20)
	var runs tally
	stop := f.serve(queue.WorkerConfig{Slots: 4, Timeout: f.seconds(1)}, func(_ context.Context, n int) error {
		runs.add(n)
		if n < 0 {
			f.forever()
		}
		return nil
	})
	f.awaitCount(queue.Succeeded, 20)
	f.awaitLog(`the job is stuck: its handler ignores that its context has ended" job=` + stuck.String())
	f.until("it is stuck a second time", func() bool { return len(runs.list()) == 22 })
	f.Contains(f.job(stuck).Errors[0].Text, "stuck")

	began := time.Now()
	f.NoError(stop())
	f.Less(time.Since(began), 10*time.Second)
	f.Equal(queue.Scheduled, f.job(stuck).State)
}

func lostRepliesChangeNothing(f *fixture) {
	f.store.loseReplies.Store(true)
	plain, writing := f.enqueue(1), f.enqueue(2)
	var runs tally
	stop := f.serve(queue.WorkerConfig{}, func(ctx context.Context, n int) error {
		switch {
		case runs.add(n) == 1:
			return work.Snooze(f.seconds(.5))
		case n == 2:
			return queue.Complete(ctx, f.write(n))
		}
		return nil
	})
	f.succeededCleanly(plain)
	f.succeededCleanly(writing)
	f.NoError(stop())
	f.ElementsMatch([]int{1, 1, 2, 2}, runs.list())
	f.Equal([]int{2}, f.written())
	f.Equal(queue.Counts{queue.Succeeded: 2}, f.counts())
}

func aJobFollowsItsTransaction(f *fixture) {
	var runs tally
	f.serve(queue.WorkerConfig{}, runs.handle)
	f.pass(1)
	order := func(n int, commit bool) queue.ID {
		tx, err := f.DB.BeginTx(f.ctx, nil)
		f.NoError(err)
		defer tx.Rollback()
		f.NoError(f.write(n)(tx))
		receipt, err := task.EnqueueTx(f.ctx, f.q, tx, n)
		f.NoError(err)
		f.pass(5)
		f.Empty(runs.list())
		if commit {
			f.NoError(tx.Commit())
		}
		return receipt.ID
	}
	_, err := f.q.Job(f.ctx, order(1, false))
	f.ErrorIs(err, queue.ErrNotFound)
	f.pass(2)

	job := f.succeededCleanly(order(2, true))
	f.Less(job.StartedAt.Sub(job.CreatedAt), f.seconds(5)+2*time.Second)
	f.Equal([]int{2}, runs.list())
	f.Equal([]int{2}, f.written())
	f.Equal(queue.Counts{queue.Succeeded: 1}, f.counts())
}

func aLockedDatabaseCausesNoRerun(f *fixture) {
	var runs tally
	f.serveOnTwoNodes(runs.taking(f.seconds(12)))
	id := f.enqueue(1)
	f.await(id, queue.Running)
	unblock := f.BlockWrites()
	f.pass(8)
	unblock()
	f.newNode(queue.Config{}).serve(queue.WorkerConfig{}, runs.handle) // This one never saw the outage.
	f.succeededCleanly(id)
	f.Equal([]int{1}, runs.list())
}

func aHostileErrorIsCleanedAndCut(f *fixture) {
	ids := f.enqueueMany(10, queue.MaxAttempts(1))
	f.serve(queue.WorkerConfig{Lease: time.Minute}, func(_ context.Context, n int) error {
		if n == 4 {
			return errors.New("a\x00b\xffc" + strings.Repeat("😀", 5<<20/4))
		}
		return nil
	})
	f.awaitCount(queue.Succeeded, 9)
	text := f.await(ids[4], queue.Failed).Errors[0].Text
	f.True(utf8.ValidString(text))
	f.True(strings.HasPrefix(text, "a\uFFFDb\uFFFDc😀"))
	f.True(strings.HasSuffix(text, "😀…"))
	f.InDelta(work.MaxErrorText-2, len(text), 2)
}

func onlyTheDatabasesClockCounts(f *fixture, databaseAhead time.Duration) {
	f.skipAhead(databaseAhead)
	var runs tally
	f.serveOnTwoNodes(runs.taking(f.seconds(10)))
	began := time.Now()
	prompt, delayed := f.enqueue(1), f.enqueue(2, queue.After(f.seconds(20)))
	f.WithinDuration(began.Add(databaseAhead), f.succeededCleanly(prompt).CreatedAt, time.Minute)
	job := f.succeededCleanly(delayed)
	f.GreaterOrEqual(job.StartedAt.Sub(job.CreatedAt), f.seconds(20))
	f.Less(job.StartedAt.Sub(job.CreatedAt), time.Minute, "the clocks are further apart than that")
	f.startedWithin(job, f.seconds(21))
	f.GreaterOrEqual(time.Since(began), f.seconds(30))
	f.Equal([]int{1, 2}, runs.list())
}

package conformance

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func stepCases() []testCase {
	return []testCase{
		{"AStoredStepDoesNotRunAgain", storedStep},
		{"ADeploymentCanChangeTheSteps", deployment},
		{"MistakesNameTheStep", mistakes},
		{"AStepHasItsOwnAttempts", ownAttempts},
		{"AHandledFailureStaysAFailure", handledFailure},
		{"ASuccessGivesFreshAttempts", freshAttempts},
		{"ASuccessBeforeACrashGivesFreshAttempts", freshAttemptsAfterCrash},
		{"ParallelStepsShareCommits", parallelSteps},
		{"ATransactionalStepHappensOnce", transactionalStep},
		{"RetryFromAStep", retryFrom},
	}
}

func storedStep(f *fixture) {
	const text = "<日本語> \x00 🙂"
	names := []string{"name", "NAME", "name ", "näme/%_["}
	attempts := 0
	f.process = func(ctx context.Context, _ int) error {
		for _, name := range names {
			got, err := flow.Step(ctx, name, func(context.Context) (string, error) {
				f.note(name)
				return name + text, nil
			})
			if err != nil {
				return err
			}
			assert.Equal(f, name+text, got)
		}
		attempts++
		if attempts < 3 {
			return errBroken
		}
		return nil
	}
	job := f.expect(f.start(), queue.Succeeded)
	f.happened(names...)
	require.Len(f, job.Flow.Steps, len(names))
	for i, step := range job.Flow.Steps {
		assert.Equal(f, names[i], step.Name)
		assert.WithinDuration(f, job.CreatedAt, step.StartedAt, time.Minute)
	}
}

func deployment(f *fixture) {
	version := func(names ...string) work.Handler[int] {
		return func(ctx context.Context, _ int) error {
			for _, name := range names {
				if err := f.do(ctx, name); err != nil {
					return err
				}
			}
			return flow.Sleep(ctx, "rest", day)
		}
	}
	f.process = version("a", "b", "c")
	id := f.start()
	f.process = version("c", "new", "a")
	f.pass(day)
	f.expect(id, queue.Succeeded)
	f.happened("a", "b", "c", "new")
}

func mistakes(f *fixture) {
	number := func(context.Context) (int, error) { return 1, nil }
	for want, handler := range map[string]func(context.Context) error{
		`step "twin": the name is used twice`: func(ctx context.Context) error {
			return errors.Join(f.do(ctx, "twin"), f.do(ctx, "twin"))
		},
		`step "": invalid name`: func(ctx context.Context) error { return f.do(ctx, "") },
		`step "outer" failed: flow: Do was called inside a step`: func(ctx context.Context) error {
			return flow.Do(ctx, "outer", func(ctx context.Context) error { return f.do(ctx, "inner") })
		},
		`step "price": its stored result does not decode into string`: func(ctx context.Context) (err error) {
			if work.Attempt(ctx) == 1 {
				_, err = flow.Step(ctx, "price", number)
				return errors.Join(err, errBroken)
			}
			_, err = flow.Step(ctx, "price", func(context.Context) (string, error) { return "", nil })
			return err
		},
		`step "same": the name is used twice`: func(ctx context.Context) error {
			flow.Undo(ctx, "same", f.noting("", nil))
			flow.Undo(ctx, "same", f.noting("", nil))
			return nil
		},
	} {
		f.process = func(ctx context.Context, _ int) error { return handler(ctx) }
		assert.Contains(f, f.expect(f.start(queue.MaxAttempts(2)), queue.Failed).LastError(), want)
	}
}

func ownAttempts(f *fixture) {
	keys := map[string]bool{}
	f.process = func(ctx context.Context, _ int) error {
		return flow.Do(ctx, "call", func(ctx context.Context) error {
			f.note("call")
			keys[flow.Key(ctx)] = true
			<-ctx.Done()
			return ctx.Err()
		}, flow.Attempts(3), flow.Backoff(work.Constant(time.Hour)), flow.Timeout(time.Millisecond))
	}
	id := f.start(queue.MaxAttempts(1))
	f.pass(50 * time.Minute)
	f.happened("call")
	assert.Zero(f, f.expect(id, queue.Scheduled).Attempt)
	f.pass(10 * time.Minute)
	f.pass(time.Hour)
	f.happened("call", "call")
	assert.Contains(f, f.expect(id, queue.Failed).LastError(), `step "call" failed: attempt timed out`)

	require.NoError(f, f.q.Retry(f.ctx, id))
	f.pass(0)
	f.happened("call")
	assert.Len(f, keys, 1)
	f.start()
	assert.Len(f, keys, 2)
}

func handledFailure(f *fixture) {
	last := work.Permanent(errBroken)
	f.process = func(ctx context.Context, _ int) error {
		err := flow.Do(ctx, "card", f.noting("card", work.Permanent(fmt.Errorf("declined: %w", errBroken))))
		if !errors.Is(err, errBroken) {
			return work.Permanent(errors.New("the failure is not the same as before"))
		}
		return inTurn(
			func() error { return f.do(ctx, "invoice") },
			func() error { return flow.Sleep(ctx, "rest", day) },
			func() error { return flow.Do(ctx, "last", f.noting("last", last)) })
	}
	id := f.start()
	f.pass(day)
	f.expect(id, queue.Failed)
	last = nil
	require.NoError(f, f.q.Retry(f.ctx, id))
	f.pass(0)
	f.expect(id, queue.Succeeded)
	f.happened("card", "invoice", "last", "last")
}

func freshAttempts(f *fixture) {
	tries := map[int]int{}
	f.process = func(ctx context.Context, _ int) error {
		for i := range 5 {
			err := flow.Do(ctx, strconv.Itoa(i), func(context.Context) error {
				tries[i]++
				if tries[i] == 1 || i == 4 {
					return errBroken
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	assert.Equal(f, 2, f.expect(f.start(queue.MaxAttempts(2)), queue.Failed).Attempt)
	assert.Equal(f, map[int]int{0: 2, 1: 2, 2: 2, 3: 2, 4: 2}, tries)
}

func freshAttemptsAfterCrash(f *fixture) {
	var first sync.Once
	id := f.crashOnce(func(crash func()) {
		f.process = func(ctx context.Context, _ int) (err error) {
			first.Do(func() { err = errBroken })
			if err != nil {
				return err
			}
			if err := f.do(ctx, "before"); err != nil {
				return err
			}
			crash()
			return flow.Do(ctx, "after", func(context.Context) error { return nil })
		}
	}, queue.MaxAttempts(2))
	job := f.expectEnd(id, queue.Succeeded)
	assert.Equal(f, 1, job.Crashes)
	f.happened("before")
}

func parallelSteps(f *fixture) {
	const steps = 100
	f.process = func(ctx context.Context, _ int) error {
		var started, group sync.WaitGroup
		started.Add(steps)
		errs := make([]error, steps)
		for i := range steps {
			group.Go(func() {
				var got int
				got, errs[i] = flow.Step(ctx, strconv.Itoa(i), func(context.Context) (int, error) {
					started.Done()
					started.Wait()
					return i, nil
				})
				assert.Equal(f, i, got)
			})
		}
		group.Wait()
		return errors.Join(append(errs, flow.Sleep(ctx, "rest", day))...)
	}
	id := f.start()
	assert.Less(f, f.store.writes.Load(), int64(steps))
	f.pass(day)
	assert.Len(f, f.expect(id, queue.Succeeded).Flow.Steps, steps+1)
}

func transactionalStep(f *fixture) {
	runs := 0
	var refusal error
	f.process = func(ctx context.Context, _ int) error {
		got, err := flow.StepTx(ctx, "write", func(ctx context.Context, tx *sql.Tx) (int, error) {
			runs++
			_, refusal = errand.Enqueue(ctx, f.q, 0)
			_, err := tx.ExecContext(ctx, "INSERT INTO "+f.Table+" (n) VALUES ("+strconv.Itoa(runs)+")")
			if err == nil && runs == 1 {
				err = errBroken
			}
			return runs, err
		})
		if err != nil {
			return err
		}
		return errors.Join(queue.SetResult(ctx, got), flow.Sleep(ctx, "rest", day))
	}
	f.store.loseReplies.Store(true)
	id := f.start()
	f.pass(day)
	assert.JSONEq(f, "2", string(f.expect(id, queue.Succeeded).Result))
	require.ErrorContains(f, refusal, "use EnqueueTx")
	var rows, sum int
	require.NoError(f, f.DB.QueryRowContext(f.ctx, "SELECT count(*), sum(n) FROM "+f.Table).Scan(&rows, &sum))
	assert.Equal(f, []int{1, 2, 2}, []int{rows, sum, runs})
}

func retryFrom(f *fixture) {
	f.process = func(ctx context.Context, _ int) error {
		return errors.Join(f.do(ctx, "a"), f.do(ctx, "b"), f.do(ctx, "c"))
	}
	id := f.start()
	require.ErrorIs(f, f.q.RetryFrom(f.ctx, id, "d"), queue.ErrNotFound)
	require.NoError(f, f.q.RetryFrom(f.ctx, id, "b"))
	require.ErrorIs(f, f.q.RetryFrom(f.ctx, id, "a"), queue.ErrWrongState)
	f.pass(0)
	f.expect(id, queue.Succeeded)
	f.happened("a", "b", "c", "b", "c")
}

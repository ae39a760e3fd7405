package storetest

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

func completeCases() []testCase {
	return []testCase{
		{"TheEffectAndTheSuccessCommitTogetherOnce", effectAndSuccessCommitTogetherOnce},
		{"ARolledBackFinishIsNoSuccess", aRolledBackFinishIsNoSuccess},
		{"AFinishThatEndsItsGoroutineIsNoSuccess", aFinishThatEndsItsGoroutineIsNoSuccess},
		{"ACommittedFinishStands", aCommittedFinishStands},
		{"ABadEffectHarmsNoOther", aBadEffectHarmsNoOther},
		{"AnEffectCanEnqueue", anEffectCanEnqueue},
		{"SlowEffectsDoNotStarveRenewal", slowEffectsDoNotStarveRenewal},
	}
}

func effectAndSuccessCommitTogetherOnce(f *fixture) {
	f.enqueue(1)
	p := f.newPuppet(time.Minute)
	earlier := p.take()
	claim := p.exchange(1, ending(earlier, queue.Ready))[0]
	complete := func(claim *rules.Claim, n int) error {
		_, err := engine.Complete(f.ctx, p.engine, "", f.store.Transact, func(tx *sql.Tx) ([]*rules.Outcome, error) {
			return []*rules.Outcome{{Claim: claim, State: queue.Succeeded}}, f.write(n)(tx)
		})
		return err
	}
	f.ErrorIs(complete(earlier, 1), queue.ErrLeaseLost)
	f.NoError(complete(claim, 3))
	f.NoError(complete(claim, 4))
	f.Equal([]int{3}, f.written())
	f.Equal(queue.Counts{queue.Succeeded: 1}, f.counts())
}

func aRolledBackFinishIsNoSuccess(f *fixture) {
	id := f.enqueue(1, queue.MaxAttempts(2))
	f.serve(queue.WorkerConfig{}, func(ctx context.Context, n int) error {
		_ = queue.Complete(ctx, func(tx *sql.Tx) error {
			return errors.Join(f.write(n)(tx), errors.New("second thoughts"))
		})
		return nil
	})
	job := f.await(id, queue.Failed)
	f.Len(job.Errors, 2)
	f.Equal("second thoughts", job.Errors[1].Text)
	f.Empty(f.written())
}

func aFinishThatEndsItsGoroutineIsNoSuccess(f *fixture) {
	id := f.enqueue(1, queue.MaxAttempts(1))
	f.serve(queue.WorkerConfig{}, func(ctx context.Context, n int) error {
		var helper sync.WaitGroup
		helper.Go(func() {
			_ = queue.Complete(ctx, func(tx *sql.Tx) error {
				defer runtime.Goexit()
				return f.write(n)(tx)
			})
		})
		helper.Wait()
		return nil
	})
	f.Contains(f.await(id, queue.Failed).LastError(), "runtime.Goexit")
	f.Empty(f.written())
}

func aCommittedFinishStands(f *fixture) {
	id := f.enqueue(1)
	again := make(chan error, 1)
	stop := f.serve(queue.WorkerConfig{}, func(ctx context.Context, n int) error {
		if err := queue.Complete(ctx, f.write(n)); err != nil {
			return err
		}
		again <- queue.Complete(ctx, f.write(2))
		panic("afterwards")
	})
	f.ErrorContains(receive(f, again), "twice")
	f.NoError(stop())
	job := f.job(id)
	f.Equal(queue.Succeeded, job.State)
	f.Empty(job.Errors)
	f.Equal([]int{1}, f.written())
	f.ErrorContains(queue.Complete(f.ctx, f.write(3)), "context of a queue handler")
}

func aBadEffectHarmsNoOther(f *fixture) {
	sabotage := map[int]func(*sql.Tx) error{
		2:  func(*sql.Tx) error { panic("boom") },
		4:  func(tx *sql.Tx) error { return tx.Rollback() },
		6:  func(tx *sql.Tx) error { _, err := tx.Exec("ROLLBACK"); return err },
		10: func(*sql.Tx) error { runtime.Goexit(); return nil },
		11: func(*sql.Tx) error { return (*os.PathError)(nil) },
		8:  func(tx *sql.Tx) error { _, err := tx.Exec("SELECT missing FROM nowhere"); return err },
	}
	ids := f.enqueueMany(13, queue.MaxAttempts(1))
	f.serve(queue.WorkerConfig{}, func(ctx context.Context, n int) error {
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			if err := f.write(n)(tx); err != nil || sabotage[n] == nil {
				return err
			}
			return sabotage[n](tx)
		})
	})
	f.awaitCount(queue.Failed, 6)
	f.awaitCount(queue.Succeeded, 7)
	f.Equal([]int{0, 1, 3, 5, 7, 9, 12}, f.written())
	f.Contains(f.job(ids[2]).Errors[0].Stack, "aBadEffectHarmsNoOther")
	f.Contains(f.job(ids[4]).Errors[0].Text, queue.ErrEffectEndedTx.Error())
	f.Contains(f.job(ids[10]).Errors[0].Text, "runtime.Goexit")
	f.Contains(f.job(ids[11]).Errors[0].Text, "a nil *fs.PathError")
}

func anEffectCanEnqueue(f *fixture) {
	f.enqueue(3)
	var runs tally
	mistakes := make(chan error, 100)
	f.serve(queue.WorkerConfig{}, func(ctx context.Context, n int) error {
		first := runs.add(n) == 1
		if n == 0 {
			return nil
		}
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			_, err := task.Enqueue(ctx, f.q, -1)
			mistakes <- err
			if _, err := task.EnqueueTx(ctx, f.q, tx, n-1); err != nil || !first {
				return err
			}
			return errors.New("undo the first try")
		})
	})
	f.awaitCount(queue.Succeeded, 4)
	f.Equal([]int{3, 3, 2, 2, 1, 1, 0}, runs.list())
	f.Equal(queue.Counts{queue.Succeeded: 4}, f.counts())
	f.ErrorContains(receive(f, mistakes), "use EnqueueTx")
}

func slowEffectsDoNotStarveRenewal(f *fixture) {
	const jobs = 40
	f.enqueueMany(jobs)
	var runs tally
	f.serve(queue.WorkerConfig{Slots: jobs}, func(ctx context.Context, n int) error {
		runs.add(n)
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			return errors.Join(f.write(n)(tx), work.Sleep(ctx, f.seconds(.25)))
		})
	})
	f.until("all have finished", func() bool {
		f.Empty(f.orphans(), "the lease ran out")
		return f.counts()[queue.Succeeded] == jobs
	})
	f.ElementsMatch(sequence(jobs), runs.list())
	f.Equal(sequence(jobs), f.written())
}

package queueverify

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

type check struct {
	name string
	run  func(context.Context, *cluster) error
}

func checks() []check {
	return []check{
		{"Nodes that share a backlog run each job once", backlog},
		{"Text is stored whole", text},
		{"Nodes that race for a unique key get one job", uniqueKeys},
		{"A transaction's jobs and outcomes stand or fall with it", transactions},
		{"A limit holds across nodes", limits},
		{"Children and batches wait their turn", workflows},
		{"Jobs fail, are retried, cancelled and deleted", failures},
		{"Scheduled and recurring jobs fall due", schedules},
	}
}

func succeed(context.Context, int) error { return nil }

func backlog(ctx context.Context, c *cluster) error {
	const calls, jobsInCall = 10, 100
	runs := make([]atomic.Int32, len(c.nodes)*calls*jobsInCall)
	var next atomic.Int64
	err := c.onEach(ctx, func(ctx context.Context, _ int, node *queue.Queue) error {
		for call := range calls {
			numbers := make([]int, jobsInCall)
			for i := range numbers {
				numbers[i] = int(next.Add(1)) - 1
			}
			if _, err := task.EnqueueMany(ctx, node, numbers, queue.Priority(call%3)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = c.drain(ctx, func(_ context.Context, n int) error {
		runs[n].Add(1)
		return nil
	})
	for n := 0; err == nil && n < len(runs); n++ {
		err = expect(fmt.Sprint("the number of runs of job ", n), runs[n].Load(), 1)
	}
	minutes, historyErr := c.History(ctx, time.Hour)
	succeeded := 0
	for _, minute := range minutes {
		succeeded += minute.Succeeded
	}
	prefixes, prefixErr := c.Prefixes(ctx)
	return errors.Join(err, historyErr, prefixErr, c.expectCounts(ctx, queue.Counts{queue.Succeeded: len(runs)}),
		expect("the history's number of successes", succeeded, len(runs)),
		expect("whether the prefix is listed", slices.Contains(prefixes, c.Prefix()), true))
}

func text(ctx context.Context, c *cluster) error {
	const note = queue.Kind[string]("note")
	for _, key := range []string{"key", "KEY", "key ", "kéy", `'"\%_[`, "日本語 🙂"} {
		receipt, err := note.Enqueue(ctx, c.Queue, key, queue.Unique(key))
		if err != nil {
			return err
		}
		job, err := c.nodes[1].Job(ctx, receipt.ID)
		if err != nil {
			return err
		}
		err = errors.Join(expect("whether the key is a duplicate", receipt.Duplicate, false),
			expect("the key", job.UniqueKey, key), expect("the payload", string(job.Payload), strconv.Quote(key)))
		if err != nil {
			return err
		}
	}
	return nil
}

func uniqueKeys(ctx context.Context, c *cluster) error {
	const keys = 40
	var stored atomic.Int32
	err := c.onEach(ctx, func(ctx context.Context, _ int, node *queue.Queue) error {
		for key := range keys {
			receipt, err := task.Enqueue(ctx, node, key, queue.Unique(strconv.Itoa(key)))
			if err != nil {
				return err
			}
			if !receipt.Duplicate {
				stored.Add(1)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(expect("the number of jobs stored", stored.Load(), keys), c.drain(ctx, succeed),
		c.expectCounts(ctx, queue.Counts{queue.Succeeded: keys}))
}

// transactions has each job's transaction enqueue one more job, and undoes each first attempt.
func transactions(ctx context.Context, c *cluster) error {
	const jobs, followUp = 30, -1
	undone := errors.New("the transaction is to be undone")
	for _, ending := range []error{undone, nil} {
		err := c.store.Transact(ctx, func(tx *sql.Tx, _ driver.Tables) error {
			_, err := c.EnqueueTx(ctx, tx, distinctJobs(jobs)...)
			if err == nil {
				err = ending
			}
			return err
		})
		if !errors.Is(err, ending) {
			return fmt.Errorf("a transaction ended with %w", err)
		}
	}
	err := c.drain(ctx, func(ctx context.Context, n int) error {
		if n == followUp {
			return nil
		}
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			_, err := task.EnqueueTx(ctx, c.Queue, tx, followUp)
			if err == nil && work.Attempt(ctx) == 1 {
				err = undone
			}
			return err
		})
	})
	return errors.Join(err, c.expectCounts(ctx, queue.Counts{queue.Succeeded: 2 * jobs}))
}

func distinctJobs(count int, options ...queue.Option) []queue.Spec {
	specs := make([]queue.Spec, count)
	for i := range specs {
		specs[i] = task.Job(i, options...)
	}
	return specs
}

func limits(ctx context.Context, c *cluster) error {
	const keys, jobs, limit = 4, 80, 2
	if err := c.SetLimit(ctx, queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: limit}); err != nil {
		return err
	}
	specs := make([]queue.Spec, jobs)
	for i := range specs {
		specs[i] = task.Job(i%keys, queue.LimitKey("tenant", strconv.Itoa(i%keys)))
	}
	if _, err := c.Enqueue(ctx, specs...); err != nil {
		return err
	}
	var running [keys]atomic.Int32
	var excess atomic.Int32
	err := c.drain(ctx, func(ctx context.Context, key int) error {
		defer running[key].Add(-1)
		if running[key].Add(1) > limit {
			excess.Add(1)
		}
		return work.Sleep(ctx, 5*time.Millisecond)
	})
	return errors.Join(err, expect("the number of starts past the limit", excess.Load(), 0),
		c.expectCounts(ctx, queue.Counts{queue.Succeeded: jobs}))
}

func workflows(ctx context.Context, c *cluster) error {
	const members, sum, last, never = 50, -1, -2, -3
	batch := task.Batch(queue.OnSuccess, sum)
	if _, err := c.Enqueue(ctx, append(distinctJobs(members, queue.InBatch(batch.ID())), batch)...); err != nil {
		return err
	}
	child := task.Job(last, queue.WaitFor(queue.OnSuccess, batch.ID()))
	if _, err := c.nodes[1].Enqueue(ctx, child, task.Job(never, queue.WaitFor(queue.OnFailure, batch.ID()))); err != nil {
		return err
	}
	err := c.drain(ctx, func(ctx context.Context, n int) (err error) {
		switch n {
		case sum:
			n = 0
			for member, err := range queue.Members[int](ctx) {
				if err != nil {
					return err
				}
				n += member.Result
			}
		case last:
			n, err = queue.ParentResult[int](ctx, batch.ID())
			if err != nil {
				return err
			}
		}
		return queue.SetResult(ctx, n)
	})
	if err != nil {
		return err
	}
	total, err := queue.Await[int](ctx, c.Queue, child.ID())
	return errors.Join(err, expect("the sum of the members' results", total, members*(members-1)/2),
		c.expectCounts(ctx, queue.Counts{queue.Succeeded: members + 2, queue.Cancelled: 1}))
}

func failures(ctx context.Context, c *cluster) error {
	const jobs, attempts = 20, 2
	specs := distinctJobs(jobs, queue.MaxAttempts(attempts))
	if _, err := c.Enqueue(ctx, specs...); err != nil {
		return err
	}
	err := c.drain(ctx, func(ctx context.Context, _ int) error {
		queue.Log(ctx).Info("trying")
		return errors.Join(queue.SaveCheckpoint(ctx, work.Attempt(ctx)), errors.New("it fails on purpose"))
	})
	groups, groupErr := c.Failures(ctx, 10)
	job, jobErr := c.Job(ctx, specs[0].ID())
	if err := errors.Join(err, groupErr, jobErr, expect("the number of causes", len(groups), 1)); err != nil {
		return err
	}
	failed := queue.Filter{States: []queue.State{queue.Failed}}
	found, _, countErr := c.Count(ctx, queue.Filter{States: failed.States, Since: job.CreatedAt})
	err = errors.Join(countErr, expect("the number of jobs that failed since then", found, jobs),
		expect("the size of the cause", groups[0].Count, jobs),
		expect("a job's errors", len(job.Errors), attempts), expect("a job's log lines", len(job.Logs), attempts))

	// Every node tries the same actions, and each job must be changed by just one.
	for _, step := range []struct {
		action queue.Action
		from   queue.State
	}{{queue.Retry, queue.Failed}, {queue.Cancel, queue.Ready}, {queue.Delete, queue.Cancelled}} {
		var changed atomic.Int64
		err = errors.Join(err, c.onEach(ctx, func(ctx context.Context, _ int, node *queue.Queue) error {
			count, err := node.ApplyAll(ctx, step.action, queue.Filter{States: []queue.State{step.from}})
			changed.Add(int64(count))
			return err
		}))
		err = errors.Join(err, expect(fmt.Sprint("the number of jobs changed by ", step.action), changed.Load(), jobs))
	}
	return errors.Join(err, c.expectCounts(ctx, queue.Counts{}))
}

func schedules(ctx context.Context, c *cluster) error {
	const jobs, delay = 20, 300 * time.Millisecond
	specs := distinctJobs(jobs, queue.After(delay))
	_, err := c.Enqueue(ctx, specs...)
	if err := errors.Join(err, task.Recur(ctx, c.Queue, "yearly", queue.Recurrence{Cron: "0 0 1 1 *"}, 0)); err != nil {
		return err
	}
	_, err = c.nodes[1].RunRecurring(ctx, "yearly")
	err = errors.Join(err, c.DeleteRecurring(ctx, "yearly"))
	for counts := (queue.Counts{}); err == nil && counts[queue.Ready] <= jobs; { // They count as ready with no worker's help.
		err = work.Sleep(ctx, delay/10)
		if err == nil {
			counts, err = c.Counts(ctx)
		}
	}
	err = errors.Join(err, c.drain(ctx, succeed))
	job, jobErr := c.Job(ctx, specs[0].ID())
	if err := errors.Join(err, jobErr); err != nil {
		return err
	}
	return errors.Join(expect("whether a job started early", job.StartedAt.Sub(job.CreatedAt) < delay, false),
		c.expectCounts(ctx, queue.Counts{queue.Succeeded: jobs + 1}))
}

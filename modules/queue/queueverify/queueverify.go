// Package queueverify checks that a queue works on a given database. It runs a short workload from several nodes at
// once, which uses every kind of read and write that a store has, and it checks each result.
package queueverify

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// Result is the outcome of one check.
type Result struct {
	Name string
	Took time.Duration
	Err  error
}

// checkTimeout bounds one check. Each takes a few seconds at most on a sound database.
const checkTimeout = 2 * time.Minute

// Run runs every check, and reports each as it ends. Each of the stores is one node, and all must be on the same
// tables. Use tables that can be thrown away, since the checks leave jobs in them.
func Run(ctx context.Context, stores []queue.Store, telemetry work.Telemetry, report func(Result)) error {
	if len(stores) < 2 {
		return errors.New("queueverify: it needs at least two stores")
	}
	failed := 0
	for i, check := range checks() {
		began := time.Now()
		err := runCheck(ctx, stores, queue.Config{Prefix: fmt.Sprint("verify-", i), Telemetry: telemetry}, check.run)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			failed++
		}
		report(Result{Name: check.name, Took: time.Since(began), Err: err})
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d checks failed", failed, len(checks()))
	}
	return nil
}

func runCheck(
	ctx context.Context, stores []queue.Store, cfg queue.Config, run func(context.Context, *cluster) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	c := &cluster{store: stores[0]}
	for _, store := range stores {
		node, err := queue.New(store, cfg)
		if err != nil {
			return err
		}
		c.nodes = append(c.nodes, node)
	}
	c.Queue = c.nodes[0]
	return run(ctx, c)
}

// task is the kind of every job.
const task = queue.Kind[int]("task")

// cluster is the nodes of one check. By itself it stands for the first.
type cluster struct {
	*queue.Queue
	store queue.Store
	nodes []*queue.Queue
}

// onEach calls do for all nodes at once.
func (c *cluster) onEach(ctx context.Context, do func(ctx context.Context, i int, node *queue.Queue) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, node := range c.nodes {
		group.Go(func() error { return do(ctx, i, node) })
	}
	return group.Wait()
}

// drain runs a worker on each node until no job is unfinished.
func (c *cluster) drain(ctx context.Context, handler work.Handler[int]) error {
	const pause = 10 * time.Millisecond
	working, stop := context.WithCancel(ctx)
	defer stop()
	var unfinished error
	err := c.onEach(working, func(working context.Context, i int, node *queue.Queue) error {
		worker, err := queue.NewWorker(node, queue.WorkerConfig{Slots: 20, Backoff: work.Constant(pause)})
		if err != nil {
			return err
		}
		task.Handle(worker, handler)
		if i > 0 {
			return worker.Run(working)
		}
		var running errgroup.Group
		running.Go(func() error {
			defer stop()
			return worker.Run(working)
		})
		unfinished = c.awaitFinished(working, pause)
		stop()
		return running.Wait()
	})
	return errors.Join(err, unfinished)
}

func (c *cluster) awaitFinished(ctx context.Context, pause time.Duration) error {
	for {
		counts, err := c.Counts(ctx)
		if err == nil && counts.Unfinished() > 0 {
			err = work.Sleep(ctx, pause)
			if err == nil {
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("wait for the jobs to finish, at %v: %w", counts, err)
		}
		return nil
	}
}

// expectCounts checks the queue's counters, and the lists that they count.
func (c *cluster) expectCounts(ctx context.Context, want queue.Counts) error {
	counts, err := c.Counts(ctx)
	for _, state := range queue.States() {
		listed, listErr := c.listed(ctx, state)
		err = errors.Join(err, listErr,
			expect(fmt.Sprintf("the count of %v jobs", state), counts[state], want[state]),
			expect(fmt.Sprintf("the length of the list of %v jobs", state), listed, want[state]))
	}
	return err
}

func (c *cluster) listed(ctx context.Context, state queue.State) (jobs int, _ error) {
	for page := (queue.Page{Size: queue.MaxPage}); ; {
		found, err := c.List(ctx, queue.Filter{States: []queue.State{state}}, page)
		if err != nil {
			return jobs, err
		}
		jobs += len(found.Jobs)
		if found.Next == nil {
			return jobs, nil
		}
		page.After = found.Next
	}
}

func expect[T any](what string, got, want T) error {
	if reflect.DeepEqual(got, want) {
		return nil
	}
	return fmt.Errorf("%s is %.200v, and should be %.200v", what, fmt.Sprint(got), fmt.Sprint(want))
}

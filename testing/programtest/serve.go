package programtest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// Task is the kind of the jobs in the tests of a store. A payload is a number that tells jobs apart.
const Task = queue.Kind[int]("task")

// Serve runs a worker for [Task] until the returned function is called, or the test ends.
func Serve(t *testing.T, q *queue.Queue, cfg queue.WorkerConfig, handler work.Handler[int]) (stop func() error) {
	t.Helper()
	worker, err := queue.NewWorker(q, cfg)
	require.NoError(t, err)
	Task.Handle(worker, handler)
	ctx, cancel := context.WithCancel(t.Context())
	var running errgroup.Group
	running.Go(func() error { return worker.Run(ctx) })
	t.Cleanup(func() { _ = running.Wait() })
	return func() error {
		cancel()
		return running.Wait()
	}
}

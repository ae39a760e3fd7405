package queuetest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// mostTogether is the most jobs that [Together] starts.
const mostTogether = 100

// Together returns the payloads of the jobs of a kind that a cluster with slots to spare would now run at the
// same time, up to 100, in the order in which they start. Use it to test a limit or an ordered key.
//
// It starts jobs until no more can start, without calling their handler, and then puts them back at no
// attempt's cost. Those starts count against a rate. Pass the handler's upgrades, if the jobs need them.
func Together[T any](b *Bench, kind queue.Kind[T], options ...queue.HandleOption) (payloads []T) {
	b.t.Helper()
	ctx, putBack := context.WithCancel(b.t.Context())
	defer putBack()
	started := make(chan T)
	hold := func(ctx context.Context, payload T) error {
		select {
		case started <- payload:
			<-ctx.Done()
		case <-ctx.Done():
		}
		return ctx.Err()
	}

	// Each worker holds one job. The first that finds none shows that no more can start.
	var workers sync.WaitGroup
	problems := make([]error, mostTogether)
	cfg := b.workerConfig
	cfg.Slots, cfg.Grace, cfg.Timeout = 1, time.Nanosecond, 0
	for i := 0; i == len(payloads) && i < mostTogether; i++ {
		worker, err := queue.NewWorker(b.Queue, cfg)
		b.check(err)
		kind.Handle(worker, hold, options...)
		idle := make(chan struct{})
		workers.Go(func() {
			defer close(idle)
			_, problems[i] = worker.RunUntilIdle(ctx)
		})
		select {
		case payload := <-started:
			payloads = append(payloads, payload)
		case <-idle:
		}
	}
	putBack()
	workers.Wait()
	b.check(errors.Join(problems...))
	return payloads
}

// Package demo fills a throw-away queue with the work of a small shop, to show and test the dashboard:
// several queues and kinds, retries, groups of failures, a panic, progress and logs, workflows, batches,
// a flow, limits, ordered and paused keys, a breaker, a window and recurring jobs.
// The jobs are really run; their handlers only pretend to reach anything.
package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// Config tunes [Seed] and [Run]. The zero value is ready to use.
type Config struct {
	// Clock, if it is also the store's clock, lets Seed play out the past hour, which fills the charts.
	Clock *Clock
	// Mark is added to every free text: payloads, keys, errors, logs, progress, results and workers' names.
	Mark string
}

// Clock is the machine's clock, except that [Seed] turns it back. The zero value is ready to use.
type Clock struct{ behind atomic.Int64 }

// Now returns the time. Pass it to sqlitestore.Clock.
func (c *Clock) Now() time.Time { return time.Now().Add(-time.Duration(c.behind.Load())) }

const backoff = 10 * time.Second

// Seed stores the shop's settings and first jobs in an empty queue, and works off most of them.
func Seed(ctx context.Context, q *queue.Queue, cfg Config) error {
	s := &shop{queue: q, mark: cfg.Mark, random: rand.New(rand.NewPCG(1, 2)), clock: cfg.Clock, backoff: backoff}
	clock, minutes := cfg.Clock, 60
	if clock == nil { // No time passes, so retries cannot wait.
		clock, minutes, s.clock, s.backoff = new(Clock), 3, new(Clock), time.Microsecond
	}
	defer clock.behind.Store(0)
	for left := minutes; left > 0; left-- {
		clock.behind.Store(int64(time.Duration(left) * time.Minute))
		specs := s.minute(left)
		if _, err := q.Enqueue(ctx, specs...); err != nil {
			return err
		}
		clock.behind.Add(-int64(time.Duration(len(specs)) * time.Duration(3+s.random.IntN(3)) * time.Millisecond))
		if err := s.workOff(ctx); err != nil {
			return err
		}
	}
	if err := s.seedControlled(ctx); err != nil {
		return err
	}
	clock.behind.Store(0)
	return s.open(ctx)
}

// workOff runs every job that can run now.
func (s *shop) workOff(ctx context.Context) error {
	const slots = 200
	worker, err := s.worker("night-shift", slots, queue.DefaultQueue, mailQueue, mediaQueue)
	if err == nil {
		_, err = worker.RunUntilIdle(ctx)
	}
	return err
}

// Run works a queue that [Seed] has filled with three workers, and keeps adding jobs, until ctx ends.
func Run(ctx context.Context, q *queue.Queue, cfg Config) error {
	s := &shop{
		queue: q, mark: cfg.Mark, random: rand.New(rand.NewPCG(3, 4)),
		serial: 500_000, live: true, clock: new(Clock), backoff: backoff,
	}
	web1, err1 := s.worker("web-1", 10, queue.DefaultQueue, mailQueue)
	web2, err2 := s.worker("web-2", 10, mailQueue, queue.DefaultQueue)
	media, err3 := s.worker("media-1", 6, mediaQueue)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	parts := []func(context.Context) error{web1.Run, web2.Run, media.Run, s.trade}
	failures := make([]error, len(parts))
	var group sync.WaitGroup
	for i, run := range parts {
		group.Go(func() {
			defer stop()
			failures[i] = run(ctx)
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

// trade enqueues a few jobs a second.
func (s *shop) trade(ctx context.Context) error {
	for tick := 1; work.Sleep(ctx, 500*time.Millisecond) == nil; tick++ {
		specs := []queue.Spec{s.everyday()}
		switch tick % 120 {
		case 20, 80:
			specs = append(specs, s.order(false)...)
		case 50:
			specs = append(specs, s.album(24)...)
		}
		if tick%600 == 0 {
			specs = append(specs, s.bounce())
		}
		if _, err := s.queue.Enqueue(ctx, specs...); err != nil && ctx.Err() == nil {
			return fmt.Errorf("demo: %w", err)
		}
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/work"
)

// latencyCases time how soon a job starts.
func latencyCases() []benchCase {
	cycling := func(newShape func() shape) disturbance {
		return func(d *database, _ int) (func() error, error) {
			return func() error {
				_, err := d.cycle(newShape())
				return err
			}, nil
		}
	}
	return []benchCase{
		{"chain", chainOfJobs},
		quietBeside("plain", "plain jobs", cycling(func() shape { return shape{} })),
		quietBeside("wide", "100 queues and kinds", cycling(wideJobs)),
		quietBeside("unique", "unique jobs", cycling(uniqueJobs)),
		quietBeside("limited", "limited jobs", cycling(limitedJobs)),
		quietBeside("ordered", "ordered jobs", cycling(orderedJobs)),
		quietBeside("batched", "batched jobs", cycling(batchedJobs)),
		quietBeside("complete", "jobs with transactions", cycling(func() shape { return recording(0) })),
		quietBeside("many", "calls of many", cycling(func() shape { return recording(100) })),
		quietBeside("cascade", "a cascade", cascade),
		quietBeside("burst", "a burst of due jobs", burstOfDueJobs),
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// timing returns a handler that reports how long each job with a time has waited.
func timing(waits chan<- time.Duration) work.Handler[mail] {
	return func(_ context.Context, m mail) error {
		if m.Sent != 0 {
			waits <- time.Since(time.Unix(0, m.Sent))
		}
		return nil
	}
}

// whileTiming runs watch beside a worker of the given queues, whose handler reports to it.
func (d *database) whileTiming(queues []string, watch func(context.Context, <-chan time.Duration) error) error {
	waits := make(chan time.Duration, 1)
	worker, err := d.worker(shape{queues: queues, handler: timing(waits)}, new(atomic.Int64))
	if err != nil {
		return err
	}
	return queuebench.While(d.ctx, worker, func(ctx context.Context) error { return watch(ctx, waits) })
}

// pickup returns the median time from an enqueue to the job's start in the same process, in milliseconds.
func (d *database) pickup() (median float64, _ error) {
	err := d.whileTiming(nil, func(ctx context.Context, waits <-chan time.Duration) (err error) {
		median, err = d.load.MedianPickup(ctx, d.q, waits)
		return err
	})
	return median, err
}

func chainOfJobs(b *bench) ([]row, error) {
	const links = 500
	figures, err := b.medians(func() ([]float64, error) {
		var pickup, rate float64
		err := b.onFresh(func(d *database) (err error) {
			pickup, err = d.pickup()
			if err != nil {
				return err
			}
			specs := []queue.Spec{sendMail.Job(mail{})}
			for i := 1; i < links; i++ {
				specs = append(specs, sendMail.Job(d.load.Mail(i), queue.WaitFor(queue.OnSuccess, specs[i-1].ID())))
			}
			if _, err := d.q.Enqueue(d.ctx, specs...); err != nil {
				return err
			}
			rate, err = d.drain(links, shape{})
			return err
		})
		return []float64{1000 / rate, pickup}, err
	})
	if err != nil {
		return nil, err
	}
	return []row{within("A link in a chain of dependent jobs", figures[0], figures[1], "ms", 2, "enqueue to start")}, nil
}

// disturbance sets up some heavy work, of about the given number of jobs, and returns what does it.
type disturbance func(d *database, jobs int) (run func() error, _ error)

func cascade(d *database, jobs int) (func() error, error) {
	parent, err := d.addFamily(jobs)
	return func() error { return d.q.Cancel(d.ctx, parent) }, err
}

func burstOfDueJobs(d *database, jobs int) (func() error, error) {
	const slowestEnqueue = 25 * time.Microsecond
	due := time.Now().Add(time.Duration(jobs) * slowestEnqueue)
	err := backlog(with(func(int) queue.Option { return queue.At(due) }))(d, jobs)
	return func() error {
		_, err := d.drain(jobs, shape{})
		return err
	}, errors.Join(err, work.Sleep(d.ctx, time.Until(due)))
}

// quietBeside times the jobs of a queue that has a worker to itself, while the database is kept busy.
func quietBeside(name, title string, disturb disturbance) benchCase {
	return benchCase{"quiet " + name, func(b *bench) ([]row, error) {
		var waits []time.Duration
		for range b.runs {
			err := b.onFresh(func(d *database) error {
				run, err := disturb(d, 4*b.load.Jobs)
				if err != nil {
					return err
				}
				some, err := d.waitsDuring(run)
				waits = append(waits, some...)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		slices.Sort(waits)
		title := fmt.Sprintf("A quiet queue beside %s, 99th percentile", title)
		return []row{under(title, milliseconds(waits[len(waits)*99/100]), 100, "ms")}, nil
	}}
}

// waitsDuring enqueues one job after the other while run lasts, and returns how long each took to start.
func (d *database) waitsDuring(run func() error) (all []time.Duration, _ error) {
	const quietQueue, gap = "quiet", 5 * time.Millisecond
	err := d.whileTiming([]string{quietQueue}, func(ctx context.Context, waits <-chan time.Duration) error {
		ended := make(chan error, 1)
		go func() { ended <- run() }()
		for {
			if _, err := sendMail.Enqueue(ctx, d.q, mail{Sent: time.Now().UnixNano()}, queue.On(quietQueue)); err != nil {
				return errors.Join(err, <-ended)
			}
			select {
			case wait := <-waits:
				all = append(all, wait)
			case <-ctx.Done():
				return errors.Join(ctx.Err(), <-ended)
			}
			select {
			case err := <-ended:
				return err
			case <-time.After(gap):
			}
		}
	})
	return all, err
}

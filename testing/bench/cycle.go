package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/work"
)

type mail = queuebench.Mail

const sendMail = queuebench.SendMail

// shape is a kind of work. Its zero value is the plain one.
type shape struct {
	prepare func(*database) error
	spec    func(d *database, i int) queue.Spec
	queues  []string
	kinds   []queue.Kind[mail]

	handler work.Handler[mail]
	retries bool // The handler's errors are followed by another attempt, at once.

	perCall    int // If it is set, handleMany takes this many jobs at once.
	handleMany work.Handler[[]mail]
}

// enqueue stores jobs in bulk, and returns how many a second.
func (d *database) enqueue(jobs int, s shape) (float64, error) {
	return queuebench.Rate(jobs, func() error {
		for first := 0; first < jobs; first += queuebench.BulkSize {
			specs := make([]queue.Spec, min(queuebench.BulkSize, jobs-first))
			for i := range specs {
				if s.spec == nil {
					specs[i] = sendMail.Job(d.load.Mail(first + i))
				} else {
					specs[i] = s.spec(d, first+i)
				}
			}
			if _, err := d.q.Enqueue(d.ctx, specs...); err != nil {
				return err
			}
		}
		return nil
	})
}

// worker returns a worker that counts in ran each job whose last handler has returned.
func (d *database) worker(s shape, ran *atomic.Int64) (*queue.Worker, error) {
	worker, err := queue.NewWorker(d.q, queue.WorkerConfig{Slots: d.load.Slots, Queues: s.queues, Backoff: work.Constant(time.Millisecond)})
	if err != nil {
		return nil, err
	}
	if s.kinds == nil {
		s.kinds = []queue.Kind[mail]{sendMail}
	}
	for _, kind := range s.kinds {
		if s.perCall > 0 {
			kind.HandleMany(worker, s.perCall, func(ctx context.Context, mails []mail) error {
				defer ran.Add(int64(len(mails)))
				return s.handleMany(ctx, mails)
			})
			continue
		}
		kind.Handle(worker, func(ctx context.Context, m mail) (err error) {
			if s.handler != nil {
				err = s.handler(ctx, m)
			}
			if err == nil || !s.retries {
				ran.Add(1)
			}
			return err
		})
	}
	return worker, nil
}

// drain runs the given number of jobs, and returns how many a second.
func (d *database) drain(jobs int, s shape) (rate float64, _ error) {
	var ran atomic.Int64
	worker, err := d.worker(s, &ran)
	if err != nil {
		return 0, err
	}
	err = queuebench.While(d.ctx, worker, func(ctx context.Context) (err error) {
		rate, err = queuebench.Rate(jobs, func() error { return queuebench.AwaitDrained(ctx, d.q, &ran, jobs) })
		return err
	})
	return rate, err
}

// rates is in jobs a second.
type rates struct{ enqueue, drain float64 }

// cycle enqueues and drains the workload's jobs.
func (d *database) cycle(s shape) (r rates, err error) {
	if s.prepare != nil {
		if err := s.prepare(d); err != nil {
			return r, err
		}
	}
	r.enqueue, err = d.enqueue(d.load.Jobs, s)
	if err != nil {
		return r, err
	}
	r.drain, err = d.drain(d.load.Jobs, s)
	return r, err
}

// freshCycle is cycle on an empty database.
func (b *bench) freshCycle(s shape) (r rates, _ error) {
	err := b.onFresh(func(d *database) (err error) {
		r, err = d.cycle(s)
		return err
	})
	return r, err
}

// besidePlain runs measure and the plain cycle by turns, and returns their median rates.
func (b *bench) besidePlain(measure func() (rates, error)) (shaped, plain rates, _ error) {
	medians, err := b.medians(func() ([]float64, error) {
		plain, err := b.freshCycle(shape{})
		if err != nil {
			return nil, err
		}
		shaped, err := measure()
		return []float64{shaped.enqueue, shaped.drain, plain.enqueue, plain.drain}, err
	})
	if err != nil {
		return shaped, plain, err
	}
	return rates{medians[0], medians[1]}, rates{medians[2], medians[3]}, nil
}

package main

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

func quiet() work.Telemetry { return work.Telemetry{Logger: slog.New(slog.DiscardHandler)} }

type mail = queuebench.Mail

// database is a queue on a SQLite file.
type database struct {
	ctx   context.Context
	load  queuebench.Workload
	store *sqlitestore.Store
	q     *queue.Queue
}

func openDatabase(ctx context.Context, path string, load queuebench.Workload) (_ *database, err error) {
	d := &database{ctx: ctx, load: load}
	if d.store, err = sqlitestore.Open(ctx, path); err == nil {
		d.q, err = queue.New(d.store, queue.Config{})
	}
	return d, err
}

// onFresh calls use with an empty database, and then removes it.
func (b *bench) onFresh(use func(*database) error) error {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d, err := openDatabase(b.ctx, filepath.Join(dir, "jobs.db"), b.load)
	if err != nil {
		return err
	}
	defer d.store.Close()
	return use(d)
}

// shape is a kind of work. Its zero value is the plain one.
type shape struct {
	spec    func(d *database, i int) queue.Spec
	queues  []string
	kinds   []queue.Kind[mail]
	handler work.Handler[mail]
	perCall int // If it is set, a handler that does nothing takes this many jobs at once.
}

// enqueue stores jobs in bulk, and returns how many a second.
func (d *database) enqueue(jobs int, s shape) (float64, error) {
	return queuebench.Rate(jobs, func() error {
		for first := 0; first < jobs; first += queuebench.BulkSize {
			specs := make([]queue.Spec, min(queuebench.BulkSize, jobs-first))
			for i := range specs {
				if s.spec == nil {
					specs[i] = queuebench.SendMail.Job(d.load.Mail(first + i))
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

func (d *database) worker(s shape, ran *atomic.Int64) (*queue.Worker, error) {
	worker, err := queue.NewWorker(d.q, queue.WorkerConfig{Slots: d.load.Slots, Queues: s.queues})
	if err != nil {
		return nil, err
	}
	if s.kinds == nil {
		s.kinds = []queue.Kind[mail]{queuebench.SendMail}
	}
	for _, kind := range s.kinds {
		if s.perCall > 0 {
			kind.HandleMany(worker, s.perCall, func(_ context.Context, mails []mail) error {
				ran.Add(int64(len(mails)))
				return nil
			})
			continue
		}
		kind.Handle(worker, func(ctx context.Context, m mail) error {
			if ran.Add(1); s.handler != nil {
				return s.handler(ctx, m)
			}
			return nil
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

// cycle enqueues and drains the workload's jobs, and returns both rates.
func (d *database) cycle(s shape) ([]float64, error) {
	enqueued, err := d.enqueue(d.load.Jobs, s)
	if err != nil {
		return nil, err
	}
	drained, err := d.drain(d.load.Jobs, s)
	return []float64{enqueued, drained}, err
}

// freshCycle is cycle on an empty database that prepare, if not nil, has set up.
func (b *bench) freshCycle(s shape, prepare func(*database) error) (rates []float64, _ error) {
	err := b.onFresh(func(d *database) (err error) {
		if prepare != nil {
			err = prepare(d)
		}
		if err == nil {
			rates, err = d.cycle(s)
		}
		return err
	})
	return rates, err
}

// besidePlain runs measure and the plain cycle by turns. It returns the median rates:
// measure's enqueue and drain, and then the plain ones.
func (b *bench) besidePlain(measure func() ([]float64, error)) ([]float64, error) {
	return b.medians(func() ([]float64, error) {
		plain, err := b.freshCycle(shape{}, nil)
		if err != nil {
			return nil, err
		}
		shaped, err := measure()
		return append(shaped, plain...), err
	})
}

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

// The names of the four figures, as other queues' files spell them.
const (
	bulkEnqueue       = "bulk_enqueue_per_s"
	concurrentEnqueue = "single_enqueue_per_s"
	drain             = "drain_per_s"
	pickup            = "pickup_p50_ms"
)

type figures map[string]float64

type mail struct {
	To   string `json:"to"`
	Body string `json:"body"`
	Sent int64  `json:"sent"`
}

const sendMail = queue.Kind[mail]("mail")

// workload is the work that every queue is timed on.
type workload struct{ jobs, slots, bytes int }

func (w workload) mail(i int) mail {
	return mail{To: fmt.Sprintf("user%d@example.com", i), Body: fmt.Sprintf("%0*d", w.bytes, i)}
}

const callers, callsEach, bulkSize = 32, 100, 1000

// measure runs the four workloads, in order, on one fresh database.
func (w workload) measure(ctx context.Context) (figures, error) {
	dir, err := os.MkdirTemp("", "jobmill-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "jobs.db"))
	if err != nil {
		return nil, err
	}
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	if err != nil {
		return nil, err
	}

	result := figures{}
	if result[bulkEnqueue], err = rate(w.jobs, func() error { return w.enqueueInBulk(ctx, q) }); err != nil {
		return nil, err
	}
	if result[concurrentEnqueue], err = rate(callers*callsEach, func() error { return w.enqueueConcurrently(ctx, q) }); err != nil {
		return nil, err
	}
	return result, w.drainAndPickUp(ctx, q, result)
}

func rate(jobs int, work func() error) (float64, error) {
	began := time.Now()
	err := work()
	return float64(jobs) / time.Since(began).Seconds(), err
}

func (w workload) enqueueInBulk(ctx context.Context, q *queue.Queue) error {
	for done := 0; done < w.jobs; done += bulkSize {
		mails := make([]mail, min(bulkSize, w.jobs-done))
		for i := range mails {
			mails[i] = w.mail(done + i)
		}
		if _, err := sendMail.EnqueueMany(ctx, q, mails); err != nil {
			return err
		}
	}
	return nil
}

func (w workload) enqueueConcurrently(ctx context.Context, q *queue.Queue) error {
	var group errgroup.Group
	for range callers {
		group.Go(func() error {
			for i := range callsEach {
				if _, err := sendMail.Enqueue(ctx, q, w.mail(i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (w workload) drainAndPickUp(ctx context.Context, q *queue.Queue, result figures) error {
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Slots: w.slots})
	if err != nil {
		return err
	}
	var ran atomic.Int64
	waits := make(chan time.Duration, 1)
	sendMail.Handle(worker, func(_ context.Context, m mail) error {
		ran.Add(1)
		if m.Sent != 0 {
			waits <- time.Since(time.Unix(0, m.Sent))
		}
		return nil
	})

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer stop()
		total := w.jobs + callers*callsEach
		result[drain], err = rate(total, func() error {
			group.Go(func() error { return worker.Run(ctx) })
			return awaitDrained(ctx, q, &ran, total)
		})
		if err == nil {
			result[pickup], err = w.medianPickup(ctx, q, waits)
		}
		return err
	})
	return group.Wait()
}

// awaitDrained returns once every job has run exactly once and its outcome is stored.
func awaitDrained(ctx context.Context, q *queue.Queue, ran *atomic.Int64, total int) error {
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if ran.Load() < int64(total) {
			continue
		}
		counts, err := q.Counts(ctx)
		if err != nil {
			return err
		}
		if counts[queue.Ready]+counts[queue.Running] > 0 {
			continue
		}
		if runs := ran.Load(); runs != int64(total) {
			return fmt.Errorf("%d runs for %d jobs", runs, total)
		}
		return nil
	}
	return ctx.Err()
}

func (w workload) medianPickup(ctx context.Context, q *queue.Queue, waits <-chan time.Duration) (milliseconds float64, err error) {
	var samples []float64
	for i := range 30 {
		time.Sleep(time.Duration(20+i*7%23) * time.Millisecond) // Out of step with any poll.
		m := w.mail(i)
		m.Sent = time.Now().UnixNano()
		if _, err := sendMail.Enqueue(ctx, q, m); err != nil {
			return 0, err
		}
		samples = append(samples, (<-waits).Seconds()*1000)
	}
	return median(samples), nil
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func medians(runs int, measure func() (figures, error)) (figures, error) {
	var all []figures
	for range runs {
		result, err := measure()
		if err != nil {
			return nil, err
		}
		all = append(all, result)
	}
	return medianFigures(all), nil
}

func medianFigures(runs []figures) figures {
	samples := map[string][]float64{}
	for _, run := range runs {
		for name, value := range run {
			samples[name] = append(samples[name], value)
		}
	}
	result := figures{}
	for name := range samples {
		result[name] = median(samples[name])
	}
	return result
}

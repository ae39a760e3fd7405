// Package queuebench times a queue on four workloads, through its public API and with a full worker.
package queuebench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// Mail is the payload of every job.
type Mail struct {
	To   string `json:"to"`
	Body string `json:"body"`
	Sent int64  `json:"sent"`
}

// SendMail is the kind of every job.
const SendMail = queue.Kind[Mail]("mail")

// Workload sizes the work. Its zero fields mean 50,000 jobs with a body of 150 bytes, and 100 slots.
type Workload struct{ Jobs, Slots, Bytes int }

// WithDefaults returns w with its zero fields filled.
func (w Workload) WithDefaults() Workload {
	return Workload{Jobs: cmp.Or(w.Jobs, 50_000), Slots: cmp.Or(w.Slots, 100), Bytes: cmp.Or(w.Bytes, 150)}
}

// Mail returns the i-th payload.
func (w Workload) Mail(i int) Mail {
	return Mail{To: fmt.Sprintf("user%d@example.com", i), Body: fmt.Sprintf("%0*d", w.Bytes, i)}
}

// Figures are the results of one run.
type Figures struct {
	BulkEnqueue       float64 `json:"bulk_enqueue_per_s"`   // In calls of 1,000.
	ConcurrentEnqueue float64 `json:"single_enqueue_per_s"` // From 32 callers, one job a call.
	Drain             float64 `json:"drain_per_s"`          // Until every outcome is stored.
	Pickup            float64 `json:"pickup_p50_ms"`        // From enqueue to start, when idle.
}

// BulkSize is the number of jobs in one call of the bulk workload.
const BulkSize = 1000

const callers, callsEach = 32, 300

// Measure runs the four workloads in order. It runs every job of its kind that q has, and leaves its
// own as Succeeded, so give it a queue with a database or a prefix to itself.
func (w Workload) Measure(ctx context.Context, q *queue.Queue) (f Figures, err error) {
	w = w.WithDefaults()
	if min(w.Jobs, w.Slots, w.Bytes) < 0 {
		return f, errors.New("queuebench: the jobs, slots and bytes cannot be negative")
	}
	f.BulkEnqueue, err = Rate(w.Jobs, func() error { return w.enqueueInBulk(ctx, q) })
	if err != nil {
		return f, err
	}
	f.ConcurrentEnqueue, err = Rate(callers*callsEach, func() error { return w.enqueueConcurrently(ctx, q) })
	if err != nil {
		return f, err
	}

	worker, err := queue.NewWorker(q, queue.WorkerConfig{Slots: w.Slots})
	if err != nil {
		return f, err
	}
	var ran atomic.Int64
	waits := make(chan time.Duration, 1)
	SendMail.Handle(worker, func(_ context.Context, m Mail) error {
		ran.Add(1)
		if m.Sent != 0 {
			select {
			case waits <- time.Since(time.Unix(0, m.Sent)):
			default:
			}
		}
		return nil
	})
	total, began := w.Jobs+callers*callsEach, time.Now()
	err = While(ctx, worker, func(ctx context.Context) (err error) {
		if err := AwaitDrained(ctx, q, &ran, total); err != nil {
			return err
		}
		f.Drain = float64(total) / time.Since(began).Seconds()
		f.Pickup, err = w.MedianPickup(ctx, q, waits)
		return err
	})
	return f, err
}

// Prefix is the [queue.Config.Prefix] that [Workload.MeasureApart] keeps to itself.
const Prefix = "jobmill-bench"

// MeasureApart is [Workload.Measure] on a store that may hold other jobs, which it leaves alone.
// It works under [Prefix], whose jobs it deletes before and after, also if ctx ends.
func (w Workload) MeasureApart(ctx context.Context, store queue.Store, telemetry work.Telemetry) (Figures, error) {
	q, err := queue.New(store, queue.Config{Prefix: Prefix, Telemetry: telemetry})
	if err != nil {
		return Figures{}, err
	}
	clean := func(ctx context.Context) error {
		_, err := q.ApplyAll(ctx, queue.Delete, queue.Filter{States: queue.States()})
		return err
	}
	if err := clean(ctx); err != nil {
		return Figures{}, err
	}
	figures, err := w.Measure(ctx, q)
	return figures, errors.Join(err, clean(context.WithoutCancel(ctx)))
}

// Rate returns how many jobs a second run gets through.
func Rate(jobs int, run func() error) (float64, error) {
	began := time.Now()
	err := run()
	return float64(jobs) / time.Since(began).Seconds(), err
}

// While runs worker until watch returns.
func While(ctx context.Context, worker *queue.Worker, watch func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- worker.Run(ctx)
	}()
	err := watch(ctx)
	stop()
	return errors.Join(<-stopped, err)
}

// enqueueInBulk sees each commit through, so that none can land after a clean-up.
func (w Workload) enqueueInBulk(ctx context.Context, q *queue.Queue) error {
	for done := 0; done < w.Jobs; done += BulkSize {
		mails := make([]Mail, min(BulkSize, w.Jobs-done))
		for i := range mails {
			mails[i] = w.Mail(done + i)
		}
		if _, err := SendMail.EnqueueMany(context.WithoutCancel(ctx), q, mails); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

func (w Workload) enqueueConcurrently(ctx context.Context, q *queue.Queue) error {
	errs, whole := make([]error, callers), context.WithoutCancel(ctx)
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for i := 0; i < callsEach && errs[caller] == nil && ctx.Err() == nil; i++ {
				_, errs[caller] = SendMail.Enqueue(whole, q, w.Mail(i))
			}
		})
	}
	group.Wait()
	return cmp.Or(append(errs, ctx.Err())...)
}

// AwaitDrained returns once handlers have counted total runs in ran, and their outcomes are stored.
// It is an error if there were more.
func AwaitDrained(ctx context.Context, q *queue.Queue, ran *atomic.Int64, total int) error {
	for work.Sleep(ctx, 2*time.Millisecond) == nil {
		if ran.Load() < int64(total) {
			continue
		}
		running, err := q.List(ctx, queue.Filter{States: []queue.State{queue.Running}}, queue.Page{Size: 1})
		if runs := ran.Load(); err == nil && runs != int64(total) {
			err = fmt.Errorf("queuebench: %d runs for %d jobs", runs, total)
		}
		if err != nil || len(running.Jobs) == 0 {
			return err
		}
	}
	return ctx.Err()
}

// PickupSamples is the number of jobs that [Workload.MedianPickup] enqueues.
const PickupSamples = 30

// MedianPickup enqueues jobs one at a time, and returns the median of the waits that their handler reports,
// in milliseconds. The handler finds the time of the enqueue in [Mail.Sent].
func (w Workload) MedianPickup(ctx context.Context, q *queue.Queue, waits <-chan time.Duration) (float64, error) {
	var samples []float64
	for i := range PickupSamples {
		_ = work.Sleep(ctx, time.Duration(20+i*7%23)*time.Millisecond) // The pause varies, so that it is out of step with any poll.
		m := w.Mail(i)
		m.Sent = time.Now().UnixNano()
		if _, err := SendMail.Enqueue(ctx, q, m); err != nil {
			return 0, err
		}
		select {
		case wait := <-waits:
			samples = append(samples, wait.Seconds()*1000)
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	return Median(samples), nil
}

// Median returns the middle of one or more samples.
func Median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

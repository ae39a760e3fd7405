package queuetest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queuetest"
	"github.com/jobmill/jobmill/modules/work"
)

// example stands in for a *testing.T, which an Example does not get.
type example struct{ cleanups []func() }

func (*example) Helper()                           {}
func (*example) Fatalf(format string, args ...any) { log.Fatalf(format, args...) }
func (*example) Context() context.Context          { return context.Background() }
func (e *example) Cleanup(cleanup func())          { e.cleanups = append(e.cleanups, cleanup) }

func (e *example) TempDir() string {
	dir := must(os.MkdirTemp("", "example"))
	e.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

const Resize, Report = queue.Kind[string]("resize"), queue.Kind[string]("report")

// start returns a bench whose Report jobs print their payload.
func start(cfg queuetest.Config) (_ context.Context, _ *queuetest.Bench, _ *queue.Queue, done func()) {
	t := &example{}
	b := queuetest.New(t, cfg)
	Report.Handle(b.Worker, func(_ context.Context, text string) error {
		fmt.Println(b.Now().Format(time.TimeOnly), text)
		return nil
	})
	return t.Context(), b, b.Queue, func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}
}

func Example_unique() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()

	first := must(Report.Enqueue(ctx, q, "invoice", queue.Unique("invoice-7")))
	second := must(Report.Enqueue(ctx, q, "invoice", queue.Unique("invoice-7")))
	fmt.Println(second.Duplicate, second.ID == first.ID)

	b.RunUntilIdle()
	_, err := Report.Enqueue(ctx, q, "invoice", queue.Unique("invoice-7"), queue.OnDuplicate(queue.RejectDuplicate))
	if duplicate, ok := errors.AsType[*queue.DuplicateError](err); ok {
		fmt.Println("already", duplicate.State)
	}
	// Output:
	// true true
	// 00:00:00 invoice
	// already succeeded
}

func Example_debounce() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	for _, edit := range []string{"draft", "final"} {
		must(Report.Enqueue(ctx, q, edit, queue.Debounce("page-1", time.Minute)))
		b.Advance(30 * time.Second)
	}
	b.Advance(time.Hour)
	// Output: 00:01:30 final
}

func Example_workflow() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	const Download, Publish = queue.Kind[string]("download"), queue.Kind[string]("publish")
	Download.Handle(b.Worker, func(ctx context.Context, name string) error { return queue.SetResult(ctx, len(name)) })

	download := Download.Job("cat.png")
	publish := Publish.Job("gallery", queue.WaitFor(queue.OnSuccess, download.ID()))
	alert := Report.Job("the download failed", queue.WaitFor(queue.OnFailure, download.ID()))
	must(q.Enqueue(ctx, download, publish, alert))

	Publish.Handle(b.Worker, func(ctx context.Context, site string) error {
		parents, err := queue.Parents(ctx)
		if err != nil {
			return err
		}
		size, err := queue.ParentResult[int](ctx, parents[0].ID)
		fmt.Println("publishing", size, "bytes to", site)
		return err
	})
	b.RunUntilIdle()
	fmt.Println("the alert is", b.Job(alert.ID()).State)
	// Output:
	// publishing 7 bytes to gallery
	// the alert is cancelled
}

func Example_batch() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	Resize.Handle(b.Worker, func(context.Context, string) error { return nil })

	batch := Report.Batch(queue.OnSuccess, "all resized")
	specs := []queue.Spec{batch}
	for _, name := range []string{"a.png", "b.png"} {
		specs = append(specs, Resize.Job(name, queue.InBatch(batch.ID())))
	}
	must(q.Enqueue(ctx, specs...))

	b.RunUntilIdle()
	progress := must(q.Job(ctx, batch.ID())).Batch
	fmt.Println(progress.Succeeded, "of", progress.Total)
	// Output:
	// 00:00:00 all resized
	// 2 of 2
}

func Example_limits() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()

	check(q.SetLimit(ctx, queue.Scope{Kind: "resize"}, queue.Limit{Concurrency: 4}))
	check(q.SetLimit(ctx, queue.Scope{Group: "tenant"}, queue.Limit{Rate: 1, Per: time.Minute}))
	for _, tenant := range []string{"acme", "acme", "initech"} {
		must(Report.Enqueue(ctx, q, tenant, queue.LimitKey("tenant", tenant)))
	}
	b.Advance(time.Hour)
	// Output:
	// 00:00:00 acme
	// 00:00:00 initech
	// 00:01:00 acme
}

func Example_weights() {
	cfg := queue.WorkerConfig{Queues: []string{"critical", "default"}, Weights: map[string]int{"critical": 3}}
	ctx, b, q, done := start(queuetest.Config{Worker: cfg})
	defer done()
	Resize.Handle(b.Worker, func(_ context.Context, mark string) error {
		fmt.Print(mark)
		return nil
	})
	must(Resize.EnqueueMany(ctx, q, slices.Repeat([]string{"."}, 4)))
	must(Resize.EnqueueMany(ctx, q, slices.Repeat([]string{"!"}, 6), queue.On("critical")))
	b.RunUntilIdle()
	// Output: !!!.!!!...
}

func Example_prefix() {
	ctx, b, _, done := start(queuetest.Config{})
	defer done()
	store := b.Store

	billing := must(queue.New(store, queue.Config{Prefix: "billing"}))
	shipping := must(queue.New(store, queue.Config{Prefix: "shipping"}))
	must(Report.Enqueue(ctx, billing, "invoices"))
	fmt.Println(must(billing.Counts(ctx))[queue.Ready], must(shipping.Counts(ctx))[queue.Ready])
	// Output: 1 0
}

func Example_recurring() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()

	nightly := queue.Recurrence{Cron: "0 2 * * *", TimeZone: "Europe/Oslo"}
	check(Report.Recur(ctx, q, "nightly-report", nightly, "sales"))
	must(q.PruneRecurring(ctx, "nightly-report"))
	b.Advance(48 * time.Hour)
	// Output:
	// 01:00:00 sales
	// 01:00:00 sales
}

func Example_deadline() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()

	receipt := must(Report.Enqueue(ctx, q, "login code", queue.StartWithin(5*time.Minute)))
	b.Skip(time.Hour)
	b.RunUntilIdle()
	fmt.Println(b.Job(receipt.ID).State)
	// Output: expired
}

func Example_control() {
	cfg := queue.Config{OnFailed: func(_ context.Context, job *queue.Job) error {
		fmt.Println(job.Kind, "failed:", job.LastError())
		return nil
	}}
	ctx, b, q, done := start(queuetest.Config{Queue: cfg})
	defer done()
	Resize.Handle(b.Worker, func(context.Context, string) error { return work.Permanent(errors.New("disk full")) })
	must(Resize.Enqueue(ctx, q, "a.png"))
	receipt := must(Report.Enqueue(ctx, q, "tomorrow", queue.After(24*time.Hour)))
	b.RunUntilIdle()

	check(q.Cancel(ctx, receipt.ID))
	retried := must(q.ApplyAll(ctx, queue.Retry, queue.Filter{States: []queue.State{queue.Failed}, Kind: "resize"}))
	fmt.Println("retried", retried)
	// Output:
	// resize failed: disk full
	// retried 1
}

func Example_whileItRuns() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	worker := b.Worker
	const Import = queue.Kind[int]("import")
	importPage := func(ctx context.Context, page int) error {
		if page == 2 && work.Attempt(ctx) == 1 {
			return errors.New("connection reset")
		}
		return nil
	}

	Import.Handle(worker, func(ctx context.Context, pages int) error {
		page, err := queue.LoadCheckpoint[int](ctx)
		if err != nil {
			return err
		}
		queue.Log(ctx).Info("starting", "page", page)
		for ; page < pages; page++ {
			if err := importPage(ctx, page); err != nil {
				return err
			}
			if err := queue.SaveCheckpoint(ctx, page+1); err != nil {
				return err
			}
			queue.SetProgress(ctx, float64(page+1)/float64(pages), "importing")
		}
		return queue.SetResult(ctx, "imported")
	})
	receipt := must(Import.Enqueue(ctx, q, 3))
	b.Advance(time.Minute)

	result := must(queue.Await[string](ctx, q, receipt.ID))
	job := b.Job(receipt.ID)
	fmt.Println(result, job.Progress.Fraction)
	for _, line := range job.Logs {
		fmt.Println(line.Attempt, line.Text)
	}
	// Output:
	// imported 1
	// 1 starting page=0
	// 2 starting page=2
}

func Example_settings() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	must(Report.Enqueue(ctx, q, "held back"))

	check(q.Pause(ctx, "default"))
	check(q.SetRetention(ctx, queue.Succeeded, time.Hour))
	b.Advance(time.Minute)
	check(q.Resume(ctx, "default"))
	b.Advance(2 * time.Hour)
	fmt.Println(len(b.Jobs(queue.Filter{})), "jobs are left")
	// Output:
	// 00:01:00 held back
	// 0 jobs are left
}

func Example_inspection() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	must(Resize.EnqueueMany(ctx, q, []string{"cat.png", "dog.png", "cat.jpg"}))
	b.Skip(time.Minute)

	page := queue.Page{Size: 100}
	for {
		found := must(q.List(ctx, queue.Filter{Kind: "resize", Text: "cat"}, page))
		for _, job := range found.Jobs {
			fmt.Println(job.State, string(job.Payload))
		}
		page.After = found.Next
		if page.After == nil {
			break
		}
	}
	for _, status := range must(q.Queues(ctx)) {
		fmt.Println(status.Name, status.Counts[queue.Ready], status.OldestAge)
	}
	// Output:
	// ready "cat.jpg"
	// ready "cat.png"
	// default 3 1m0s
}

package queue_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	Report, Resize    = queue.Kind[string]("report"), queue.Kind[string]("resize")
	Download, Publish = queue.Kind[string]("download"), queue.Kind[string]("publish")
	Webhook, Click    = queue.Kind[string]("webhook"), queue.Kind[string]("click")
	Import            = queue.Kind[int]("import")
	Greet             = queue.Kind[Person]("greet@2")
)

type (
	PersonV1 struct{ Name string }
	Person   struct{ FullName string }
)

// These stand for the program's own functions.
var (
	greet      work.Handler[Person]
	importPage func(ctx context.Context, page int) error
)

// The second call stores nothing, and gets the id of the first job.
func ExampleUnique() {
	first := must(Report.Enqueue(ctx, q, "invoice", queue.Unique("invoice-7")))
	second := must(Report.Enqueue(ctx, q, "invoice", queue.Unique("invoice-7")))
	fmt.Println(second.Duplicate, second.ID == first.ID)
}

// The gallery is published if the download succeeds, and the report is made if it fails.
func ExampleWaitFor() {
	download := Download.Job("cat.png")
	publish := Publish.Job("gallery", queue.WaitFor(queue.OnSuccess, download.ID()))
	alert := Report.Job("the download failed", queue.WaitFor(queue.OnFailure, download.ID()))
	must(q.Enqueue(ctx, download, publish, alert))
}

// The report is made once both pictures have been resized.
func ExampleKind_Batch() {
	batch := Report.Batch(queue.OnSuccess, "all resized")
	specs := []queue.Spec{batch}
	for _, name := range []string{"a.png", "b.png"} {
		specs = append(specs, Resize.Job(name, queue.InBatch(batch.ID())))
	}
	must(q.Enqueue(ctx, specs...))
}

// At most four resizes run at once, and each tenant starts one job a minute.
func ExampleQueue_SetLimit() {
	check(q.SetLimit(ctx, queue.Scope{Kind: "resize"}, queue.Limit{Concurrency: 4}))
	check(q.SetLimit(ctx, queue.Scope{Group: "tenant"}, queue.Limit{Rate: 1, Per: time.Minute}))
	for _, tenant := range []string{"acme", "acme", "initech"} {
		must(Report.Enqueue(ctx, q, tenant, queue.LimitKey("tenant", tenant)))
	}
}

// The customer's events are sent one at a time, in this order.
func ExampleOrdered() {
	for _, event := range []string{"created", "paid", "shipped"} {
		must(Webhook.Enqueue(ctx, q, event, queue.Ordered("customer", "acme")))
	}
}

// No job of this customer starts until ResumeScope is called.
func ExampleQueue_PauseScope() {
	check(q.PauseScope(ctx, queue.Scope{Group: "customer", Key: "acme"}))
}

// After three failures in a row, a customer is called once a minute until a call succeeds.
func ExampleQueue_SetBreaker() {
	check(q.SetBreaker(ctx, queue.Scope{Group: "customer"}, queue.Breaker{Failures: 3, Probe: time.Minute}))
}

// Reports start only in office hours.
func ExampleQueue_SetWindow() {
	weekdays := []time.Weekday{time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday}
	check(q.SetWindow(ctx, queue.Scope{Kind: "report"}, queue.Window{
		Days: weekdays, From: "09:00", To: "17:00", TimeZone: "Europe/Oslo",
	}))
}

// One call takes up to 100 clicks, and one bad click fails alone.
func ExampleKind_HandleMany() {
	Click.HandleMany(worker, 100, func(ctx context.Context, pages []string) error {
		for i, page := range pages {
			if page == "" {
				queue.FailItem(ctx, i, work.Permanent(errors.New("the click has no page")))
			}
		}
		fmt.Println(len(pages), "clicks in one call")
		return nil
	}, queue.WaitForMore(time.Second))
}

// The kind Greet is "greet@2", and its handler also takes the jobs that were stored as "greet".
func ExampleUpgrade() {
	Greet.Handle(worker, greet, queue.Strict(), queue.Upgrade(1, func(old PersonV1) (Person, error) {
		return Person{FullName: old.Name}, nil
	}))
}

// Call this at every start. Each night then makes one job, however many nodes there are.
func ExampleKind_Recur() {
	nightly := queue.Recurrence{Cron: "0 2 * * *", TimeZone: "Europe/Oslo"}
	check(Report.Recur(ctx, q, "nightly-report", nightly, "sales"))
	must(q.PruneRecurring(ctx, "nightly-report"))
}

// After a failure, the next attempt goes on from the page that it had come to.
func ExampleSaveCheckpoint() {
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
}

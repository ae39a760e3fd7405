package queuetest_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queuetest"
	"github.com/jobmill/jobmill/modules/work"
)

const Webhook, Click = queue.Kind[string]("webhook"), queue.Kind[string]("click")

func Example_ordered() {
	ctx, b, q, done := start(queuetest.Config{Worker: queue.WorkerConfig{Slots: 10}})
	defer done()
	Webhook.Handle(b.Worker, func(ctx context.Context, event string) error {
		if event == "paid" && work.Attempt(ctx) == 1 {
			return errors.New("503")
		}
		fmt.Println(event)
		return nil
	})
	for _, event := range []string{"created", "paid", "shipped"} {
		must(Webhook.Enqueue(ctx, q, event, queue.Ordered("customer", "acme")))
	}
	b.Advance(time.Minute)
	// Output:
	// created
	// paid
	// shipped
}

func Example_pauseAKey() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	check(q.PauseScope(ctx, queue.Scope{Group: "customer", Key: "acme"}))
	receipt := must(Report.Enqueue(ctx, q, "for acme", queue.LimitKey("customer", "acme")))
	b.Advance(time.Minute)
	fmt.Println(b.Job(receipt.ID).Held)
	fmt.Println(must(q.Backlogs(ctx))[0].Scope)
	// Output:
	// its key is paused
	// customer acme
}

func Example_breaker() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	calls := 0
	Webhook.Handle(b.Worker, func(context.Context, string) error {
		calls++
		return errors.New("connection refused")
	})
	check(q.SetBreaker(ctx, queue.Scope{Group: "customer"}, queue.Breaker{Failures: 3, Probe: time.Minute}))
	must(Webhook.EnqueueMany(ctx, q, make([]string, 200), queue.LimitKey("customer", "acme")))
	b.Advance(5*time.Minute + 30*time.Second)
	fmt.Println(calls, "calls")
	// Output: 8 calls
}

func Example_holdKey() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	began := b.Now()
	Webhook.Handle(b.Worker, func(ctx context.Context, _ string) error {
		fmt.Println("called after", b.Now().Sub(began).Truncate(time.Second))
		if b.Now().Sub(began) >= time.Second {
			return nil
		}
		return queue.HoldKey(ctx, 30*time.Second)
	})
	must(Webhook.EnqueueMany(ctx, q, []string{"created", "paid"}, queue.LimitKey("customer", "acme")))
	b.Advance(time.Minute)
	// Output:
	// called after 0s
	// called after 30s
	// called after 30s
}

func Example_window() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	weekdays := []time.Weekday{time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday}
	check(q.SetWindow(ctx, queue.Scope{Kind: "report"}, queue.Window{
		Days: weekdays, From: "09:00", To: "17:00", TimeZone: "Europe/Oslo",
	}))
	must(Report.Enqueue(ctx, q, "UTC is nine in Oslo"))
	b.Advance(72 * time.Hour)
	// Output: 08:00:00 UTC is nine in Oslo
}

func Example_overrideLimit() {
	ctx, _, q, done := start(queuetest.Config{})
	defer done()
	resizing := queue.Scope{Kind: "resize"}
	check(q.OverrideLimit(ctx, resizing, queue.Limit{Concurrency: 1})) // An operator did this last night.
	check(q.SetLimit(ctx, resizing, queue.Limit{Concurrency: 4}))      // The program does this at each start.
	fmt.Println(must(q.Settings(ctx)).LimitOf(resizing))
	// Output: 1 at once
}

func Example_handleMany() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	worker := b.Worker
	Click.HandleMany(worker, 100, func(ctx context.Context, pages []string) error {
		for i, page := range pages {
			if page == "" {
				queue.FailItem(ctx, i, work.Permanent(errors.New("the click has no page")))
			}
		}
		fmt.Println(len(pages), "clicks in one call")
		return nil
	}, queue.WaitForMore(time.Second))
	must(Click.EnqueueMany(ctx, q, []string{"/", "", "/shop"}))
	b.Advance(time.Minute)
	fmt.Println(must(q.Counts(ctx))[queue.Failed], "failed")
	// Output:
	// 3 clicks in one call
	// 1 failed
}

type (
	PersonV1 struct{ Name string }
	Person   struct{ FullName string }
)

const Greet = queue.Kind[Person]("greet@2")

func Example_upgrade() {
	ctx, b, q, done := start(queuetest.Config{})
	defer done()
	worker := b.Worker
	must(queue.Kind[PersonV1]("greet").Enqueue(ctx, q, PersonV1{Name: "Ada"})) // The previous release stored this.
	greet := func(_ context.Context, person Person) error {
		fmt.Println("hello,", person.FullName)
		return nil
	}
	Greet.Handle(worker, greet, queue.Strict(), queue.Upgrade(1, func(old PersonV1) (Person, error) {
		return Person{FullName: old.Name}, nil
	}))
	b.Advance(time.Minute)
	// Output: hello, Ada
}

// Command webhooks delivers each customer's webhooks one at a time, in order.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

type Event struct{ Customer, Name string }

const Webhook = queue.Kind[Event]("webhook")

// deliver stands in for an HTTP call. The first try at one event fails.
func deliver(ctx context.Context, event Event) error {
	if event.Name == "paid" && work.Attempt(ctx) == 1 {
		return errors.New("status 503")
	}
	fmt.Println(event.Customer, event.Name)
	return nil
}

func main() {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)

	// After five failures in a row, call that customer only once a minute, until a call succeeds.
	check(q.SetBreaker(ctx, queue.Scope{Group: "customer"}, queue.Breaker{Failures: 5, Probe: time.Minute}))

	var last queue.Receipt
	for _, event := range []Event{{"acme", "created"}, {"acme", "paid"}, {"acme", "shipped"}} {
		last, err = Webhook.Enqueue(ctx, q, event, queue.Ordered("customer", event.Customer))
		check(err)
	}

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	Webhook.Handle(worker, deliver, queue.Timeout(10*time.Second))

	// A service would run until it is stopped. This program stops once the last event has been delivered.
	running, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_, err := q.Wait(ctx, last.ID)
		check(err)
	}()
	check(worker.Run(running))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

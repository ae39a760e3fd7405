// Command cluster runs a scheduled job once for each tick, however many nodes there are.
package main

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

const Report = queue.Kind[string]("report")

// node is what each replica of your service does when it starts.
func node(ctx context.Context, ticks chan<- time.Time) {
	store, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)

	// For two o'clock each night, write queue.Recurrence{Cron: "0 2 * * *", TimeZone: "Europe/Oslo"}.
	check(Report.Recur(ctx, q, "sales-report", queue.Recurrence{Cron: "@every 1s"}, "sales"))

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	Report.Handle(worker, func(ctx context.Context, _ string) error {
		job, _ := queue.Current(ctx)
		ticks <- job.Tick
		return nil
	})
	check(worker.Run(ctx))
}

func main() {
	ctx, stop := context.WithCancel(context.Background())
	ticks := make(chan time.Time, 10)
	var nodes sync.WaitGroup
	for range 3 {
		nodes.Go(func() { node(ctx, ticks) })
	}

	first, second := <-ticks, <-ticks
	fmt.Println("the second run is for a later tick:", second.After(first))
	stop()
	nodes.Wait()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

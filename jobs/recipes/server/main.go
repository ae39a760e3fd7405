// Command server sends new jobs to PostgreSQL, while it finishes those that are still in a SQLite file.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

const SendMail = queue.Kind[string]("mail")

// newWorker is the same for both stores.
func newWorker(store queue.Store, place string) (*queue.Queue, *queue.Worker) {
	q, err := queue.New(store, queue.Config{})
	check(err)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	SendMail.Handle(worker, func(_ context.Context, address string) error {
		fmt.Println("sending to", address, "from", place)
		return nil
	})
	return q, worker
}

func main() {
	ctx := context.Background()
	file, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer file.Close()
	server, err := pgstore.Open(ctx, os.Getenv("DATABASE_URL"), pgstore.Config{})
	check(err)
	defer server.Close()
	old, oldWorker := newWorker(file, "the file")
	q, worker := newWorker(server, "the server")

	// The earlier release left this job in the file. From now on, only the server gets new ones.
	_, err = SendMail.Enqueue(ctx, old, "ada@example.com")
	check(err)
	_, err = SendMail.Enqueue(ctx, q, "bo@example.com")
	check(err)

	// A service calls Run on both, each in a goroutine.
	_, err = oldWorker.RunUntilIdle(ctx)
	check(err)
	_, err = worker.RunUntilIdle(ctx)
	check(err)

	left, err := old.Counts(ctx)
	check(err)
	fmt.Println("left in the file:", left[queue.Waiting]+left[queue.Scheduled]+left[queue.Ready]+left[queue.Running])
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

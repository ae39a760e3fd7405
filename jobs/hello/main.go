// Command hello opens a queue, enqueues a mail and sends it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

type Mail struct{ To string }

const SendMail = queue.Kind[Mail]("mail")

func main() {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)

	_, err = SendMail.Enqueue(ctx, q, Mail{To: "ada@example.com"})
	check(err)

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	SendMail.Handle(worker, func(_ context.Context, mail Mail) error {
		fmt.Println("welcome,", mail.To)
		return nil // An error would be retried, with backoff.
	})
	_, err = worker.RunUntilIdle(ctx) // A service calls worker.Run(ctx), which goes on until ctx ends.
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

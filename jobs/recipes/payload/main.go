// Command payload runs a job that an earlier release stored, after its payload's type has changed.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

// MailV1 is what the earlier release stored: its addresses are one text, with commas.
type MailV1 struct{ To string }

type Mail struct{ Recipients []string }

// The version follows the name. A kind without one is at version 1.
const SendMail = queue.Kind[Mail]("mail@2")

func fromV1(old MailV1) (Mail, error) {
	return Mail{Recipients: strings.Split(old.To, ",")}, nil
}

func send(_ context.Context, mail Mail) error {
	fmt.Println("sending to", mail.Recipients)
	return nil
}

func main() {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)

	// The earlier release left this job in the queue.
	_, err = queue.Kind[MailV1]("mail").Enqueue(ctx, q, MailV1{To: "ada@example.com,bo@example.com"})
	check(err)

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	SendMail.Handle(worker, send, queue.Upgrade(1, fromV1))
	_, err = worker.RunUntilIdle(ctx)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package queue_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// A queue needs a store, and the stores import this package. So the examples that use these variables are only compiled
// here. The modules sqlitestore and queuetest run the same lines, and a test in testing/docs keeps the two alike.
var (
	ctx    context.Context
	stop   context.CancelFunc
	store  queue.Store
	db     *sql.DB
	q      *queue.Queue
	worker *queue.Worker
)

type Mail struct{ To string }

const SendMail = queue.Kind[Mail]("mail")

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// Enqueue a job, and run it. The store comes from sqlitestore.Open, pgstore.Open or sqlserverstore.Open. In these
// examples, check and must stop the program at an error.
func Example() {
	q, err := queue.New(store, queue.Config{})
	check(err)

	_, err = SendMail.Enqueue(ctx, q, Mail{To: "ada@example.com"}, queue.After(10*time.Millisecond))
	check(err)

	worker, err := queue.NewWorker(q, queue.WorkerConfig{Slots: 100})
	check(err)
	SendMail.Handle(worker, func(_ context.Context, mail Mail) error {
		fmt.Println("sending to", mail.To)
		stop()
		return nil
	})
	check(worker.Run(ctx)) // Returns once ctx has ended and the worker has drained.
}

// The job is stored if and when the transaction commits. The pool db is on the queue's database.
func ExampleKind_EnqueueTx() {
	tx, err := db.BeginTx(ctx, nil)
	check(err)
	defer tx.Rollback()
	_, err = tx.Exec(`INSERT INTO account (address) VALUES (?)`, "ada@example.com")
	check(err)
	_, err = SendMail.EnqueueTx(ctx, q, tx, Mail{To: "ada@example.com"})
	check(err)
	check(tx.Commit())
}

// The handler's write commits together with the job's success, so it happens exactly once.
func ExampleComplete() {
	SendMail.Handle(worker, func(ctx context.Context, mail Mail) error {
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `UPDATE account SET welcomed = welcomed + 1 WHERE address = ?`, mail.To)
			return err
		})
	})
}

func ExampleKind_Job() {
	const Resize = queue.Kind[string]("resize")
	first, second := Resize.Job("a.png"), Resize.Job("b.png", queue.Priority(1))

	id, err := queue.ParseID(first.ID().String())
	fmt.Println(id == first.ID(), err)
	fmt.Println(first.ID().Compare(second.ID()))
	// Output:
	// true <nil>
	// -1
}

package sqlitestore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

type Mail struct{ To string }

const SendMail = queue.Kind[Mail]("mail")

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func scratchPath() (path string, remove func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	return filepath.Join(dir, "jobs.db"), func() { os.RemoveAll(dir) }
}

func Example() {
	path, remove := scratchPath()
	defer remove()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	store, err := sqlitestore.Open(ctx, path)
	check(err)
	defer store.Close()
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
	// Output: sending to ada@example.com
}

func Example_transactions() {
	path, remove := scratchPath()
	defer remove()
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, path)
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)
	_, err = store.DB().Exec(`CREATE TABLE account (address TEXT, welcomed INTEGER DEFAULT 0)`)
	check(err)

	db := store.DB()
	tx, err := db.BeginTx(ctx, nil)
	check(err)
	defer tx.Rollback()
	_, err = tx.Exec(`INSERT INTO account (address) VALUES (?)`, "ada@example.com")
	check(err)
	_, err = SendMail.EnqueueTx(ctx, q, tx, Mail{To: "ada@example.com"})
	check(err)
	check(tx.Commit())

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	SendMail.Handle(worker, func(ctx context.Context, mail Mail) error {
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `UPDATE account SET welcomed = welcomed + 1 WHERE address = ?`, mail.To)
			return err
		})
	})
	_, err = worker.RunUntilIdle(ctx)
	check(err)

	var welcomed int
	check(store.DB().QueryRow(`SELECT welcomed FROM account`).Scan(&welcomed))
	fmt.Println("welcomed:", welcomed)
	// Output: welcomed: 1
}

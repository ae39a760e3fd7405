// Command transaction stores a job in the transaction of the program's own write.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

const Welcome = queue.Kind[string]("welcome")

// signUp stores the account and its job together, or neither.
func signUp(ctx context.Context, db *sql.DB, q *queue.Queue, address string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := Welcome.EnqueueTx(ctx, q, tx, address); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO account (address) VALUES (?)`, address); err != nil {
		return err
	}
	return tx.Commit()
}

// welcome commits its write together with the job's success, so the credit is given exactly once.
func welcome(ctx context.Context, address string) error {
	return queue.Complete(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE account SET credit = credit + 5 WHERE address = ?`, address)
		return err
	})
}

func main() {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)
	db := store.DB()
	_, err = db.Exec(`CREATE TABLE IF NOT EXISTS account (address TEXT PRIMARY KEY, credit INTEGER DEFAULT 0)`)
	check(err)

	for range 2 {
		if err := signUp(ctx, db, q, "ada@example.com"); err != nil {
			fmt.Println("a sign-up failed, and left no job")
		}
	}

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	Welcome.Handle(worker, welcome)
	_, err = worker.RunUntilIdle(ctx)
	check(err)

	var credit int
	check(db.QueryRow(`SELECT credit FROM account`).Scan(&credit))
	fmt.Println("credit:", credit)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

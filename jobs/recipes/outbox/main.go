// Command outbox publishes a message if, and only if, its transaction commits.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

type Order struct {
	ID       int
	Customer string
}

// send stands in for a broker's client. For Service Bus or Event Hubs, pass a sender's SendKeyed method.
// Its third parameter is the message's id, which is the same at every try.
func send(_ context.Context, order Order, _, key string) error {
	fmt.Println("published order", order.ID, "for", key)
	return nil
}

func place(ctx context.Context, db *sql.DB, outbox *bridge.Outbox[Order], order Order) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := outbox.Publish(ctx, tx, order.Customer, order); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO orders (id) VALUES (?)`, order.ID); err != nil {
		return err
	}
	return tx.Commit()
}

func main() {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)
	_, err = store.DB().Exec(`CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY)`)
	check(err)
	outbox, err := bridge.NewOutbox(q, "orders", send)
	check(err)

	for _, id := range []int{1, 1, 2} {
		if err := place(ctx, store.DB(), outbox, Order{ID: id, Customer: "acme"}); err != nil {
			fmt.Println("order", id, "was refused")
		}
	}

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	outbox.Handle(worker)
	_, err = worker.RunUntilIdle(ctx)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

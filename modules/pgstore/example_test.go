package pgstore_test

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
)

// These examples need a server, so they are compiled and not run.

const SendMail = queue.Kind[string]("mail")

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleOpen() {
	ctx := context.Background()
	store, err := pgstore.Open(ctx, "postgres://app@db.example.com/shop", pgstore.Config{})
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)

	_, err = SendMail.Enqueue(ctx, q, "ada@example.com")
	check(err)
}

func ExampleOnPool() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "host=db.example.com dbname=shop")
	check(err)
	defer pool.Close()
	store, err := pgstore.OnPool(ctx, pool, pgstore.Config{})
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)

	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, err = q.EnqueueIn(ctx, store.Tx(tx), SendMail.Job("ada@example.com"))
		return err
	}))

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	SendMail.Handle(worker, func(ctx context.Context, address string) error {
		return store.Complete(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable}, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `UPDATE account SET welcomed = true WHERE address = $1`, address)
			return err
		})
	})
	check(worker.Run(ctx))
}

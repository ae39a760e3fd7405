package bridge_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "bridge")
	defer os.RemoveAll(dir)
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "jobs.db"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	q, _ := queue.New(store, queue.Config{})

	handler := bridge.New(q, note, queue.Priority(10))

	for range 2 { // As a consumer calls it when a message comes twice.
		fmt.Println(handler(delivered(ctx, "orders id 17"), "hello"))
	}
	counts, _ := q.Counts(ctx)
	fmt.Println(counts[queue.Ready], "job")
	// Output:
	// <nil>
	// <nil>
	// 1 job
}

func ExampleOutbox() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "outbox")
	defer os.RemoveAll(dir)
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "jobs.db"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	q, _ := queue.New(store, queue.Config{})
	worker, _ := queue.NewWorker(q, queue.WorkerConfig{})

	// A program passes a sender's SendKeyed.
	outbox, _ := bridge.NewOutbox(q, "notes", func(_ context.Context, item, _, key string) error {
		fmt.Println("sent", item, "for", key)
		return nil
	})
	outbox.Handle(worker)

	tx, _ := store.DB().BeginTx(ctx, nil)
	defer tx.Rollback()
	for _, item := range []string{"placed", "paid"} {
		if _, err := outbox.Publish(ctx, tx, "acme", item); err != nil {
			log.Panic(err)
		}
	}
	fmt.Println("commit:", tx.Commit())
	_, _ = worker.RunUntilIdle(ctx)
	// Output:
	// commit: <nil>
	// sent placed for acme
	// sent paid for acme
}

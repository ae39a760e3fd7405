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

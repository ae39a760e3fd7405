package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/jobmill/jobmill/modules/queue/queuelock"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work/solo"
)

// Two instances of a job take turns, by a lock in the queue's store.
func Example_oneRunner() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "runner")
	defer os.RemoveAll(dir)
	store, err := sqlitestore.Open(ctx, filepath.Join(dir, "jobs.db"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	seat, err := solo.New(queuelock.In(store, ""), solo.Config{Name: "mail"})
	if err != nil {
		log.Panic(err)
	}
	other, _ := solo.New(queuelock.In(store, ""), solo.Config{Name: "mail"})
	sendMail := func(context.Context) error {
		fmt.Println("the other instance sends the mail")
		return nil
	}

	_ = seat.Run(ctx, func(ctx context.Context) error {
		fmt.Println(other.TryRun(ctx, sendMail))
		return nil
	})
	_ = other.TryRun(ctx, sendMail)
	// Output:
	// another instance is the runner
	// the other instance sends the mail
}

package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// serve calls use while a worker runs the handlers that register gives it.
func serve(register func(*queue.Worker), use func(context.Context, *queue.Queue)) {
	ctx, stop := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "flow"))
	defer os.RemoveAll(dir)
	store := must(sqlitestore.Open(ctx, filepath.Join(dir, "jobs.db")))
	defer store.Close()
	q := must(queue.New(store, queue.Config{}))
	worker := must(queue.NewWorker(q, queue.WorkerConfig{}))
	register(worker)
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()
	use(ctx, q)
	stop()
	must(0, <-stopped)
}

const expense = queue.Kind[int]("expense")

func approve(ctx context.Context, euros int) error {
	err := flow.Do(ctx, "ask", func(context.Context) error {
		fmt.Println("please approve", euros, "euros")
		return nil
	})
	if err != nil {
		return err
	}
	manager, err := flow.Wait[string](ctx, "approved", 7*24*time.Hour)
	if errors.Is(err, flow.ErrTimeout) {
		return queue.SetResult(ctx, "lapsed")
	} else if err != nil {
		return err
	}
	return queue.SetResult(ctx, "approved by "+manager)
}

func Example() {
	serve(func(w *queue.Worker) { expense.Handle(w, approve) }, func(ctx context.Context, q *queue.Queue) {
		receipt := must(expense.Enqueue(ctx, q, 120))
		must(0, flow.Signal(ctx, q, receipt.ID, "approved", "Ada"))
		fmt.Println(must(queue.Await[string](ctx, q, receipt.ID)))
	})
	// Output:
	// please approve 120 euros
	// approved by Ada
}

const (
	report    = queue.Kind[[]string]("report")
	countPage = queue.Kind[string]("count")
)

func addUp(ctx context.Context, pages []string) (err error) {
	children := make([]flow.Child, len(pages))
	for i, page := range pages {
		children[i], err = flow.Start(ctx, fmt.Sprint("page ", i), countPage.Job(page))
		if err != nil {
			return err
		}
	}
	total := 0
	for _, child := range children {
		letters, err := flow.Await[int](ctx, child)
		if err != nil {
			return err
		}
		total += letters
	}
	return queue.SetResult(ctx, total)
}

func ExampleStart() {
	register := func(w *queue.Worker) {
		report.Handle(w, addUp)
		countPage.Handle(w, func(ctx context.Context, page string) error { return queue.SetResult(ctx, len(page)) })
	}
	serve(register, func(ctx context.Context, q *queue.Queue) {
		receipt := must(report.Enqueue(ctx, q, []string{"one", "three"}))
		fmt.Println(must(queue.Await[int](ctx, q, receipt.ID)))
	})
	// Output: 8
}

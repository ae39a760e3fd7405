// Command approval asks a manager to approve an expense, and waits up to a week for the answer.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

type Expense struct{ Euros int }

type Decision struct {
	Approved bool
	By       string
}

const Claim = queue.Kind[Expense]("expense")

// claim runs from the top again when the answer comes. A step that is done is not run a second time.
func claim(ctx context.Context, expense Expense) error {
	err := flow.Do(ctx, "ask", func(context.Context) error {
		fmt.Println("please approve", expense.Euros, "euros")
		return nil
	})
	if err != nil {
		return err
	}

	decision, err := flow.Wait[Decision](ctx, "decided", 7*24*time.Hour)
	switch {
	case errors.Is(err, flow.ErrTimeout):
		return queue.SetResult(ctx, "lapsed")
	case err != nil:
		return err // This is also how the flow goes to sleep, so always return it.
	case !decision.Approved:
		return queue.SetResult(ctx, "refused")
	}

	return flow.Do(ctx, "pay", func(context.Context) error {
		fmt.Println("paying, as", decision.By, "has approved")
		return nil
	})
}

func main() {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	Claim.Handle(worker, claim)

	receipt, err := Claim.Enqueue(ctx, q, Expense{Euros: 120})
	check(err)
	_, err = worker.RunUntilIdle(ctx)
	check(err)

	// Days later, in any process, your web handler gets the manager's click.
	check(flow.Signal(ctx, q, receipt.ID, "decided", Decision{Approved: true, By: "Ada"}))
	_, err = worker.RunUntilIdle(ctx)
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

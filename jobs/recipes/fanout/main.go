// Command fanout runs a job for each page, and then one that adds up their results.
package main

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

const (
	CountWords = queue.Kind[string]("count-words")
	AddUp      = queue.Kind[string]("add-up")
)

func countWords(ctx context.Context, page string) error {
	return queue.SetResult(ctx, len(strings.Fields(page)))
}

// addUp runs once every job in its batch has succeeded.
func addUp(ctx context.Context, _ string) error {
	total := 0
	for member, err := range queue.Members[int](ctx) {
		if err != nil {
			return err
		}
		total += member.Result
	}
	return queue.SetResult(ctx, total)
}

func main() {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, "jobs.db")
	check(err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	check(err)

	batch := AddUp.Batch(queue.OnSuccess, "the book")
	jobs := []queue.Spec{batch}
	for _, page := range []string{"once upon a time", "there was a queue", "the end"} {
		jobs = append(jobs, CountWords.Job(page, queue.InBatch(batch.ID())))
	}
	_, err = q.Enqueue(ctx, jobs...) // It stores all of them, or none.
	check(err)

	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	check(err)
	CountWords.Handle(worker, countWords)
	AddUp.Handle(worker, addUp)
	_, err = worker.RunUntilIdle(ctx)
	check(err)

	words, err := queue.Await[int](ctx, q, batch.ID())
	check(err)
	fmt.Println(words, "words")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

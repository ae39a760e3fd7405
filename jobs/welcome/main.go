// Command welcome is the manual's first job: each pass enqueues a mail, and a worker sends it.
package main

import (
	"context"
	"fmt"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

type mail struct{ To string }

const sendMail = queue.Kind[mail]("mail")

func main() { program().Main() }

func program() *host.Program {
	return host.New(newSignUps, sqlitestore.Provide, queue.Provide, sendMail.Provide(newSender))
}

// newSignUps makes the job that the host runs at each pass.
func newSignUps(q *queue.Queue) loop.JobFunc {
	return func(ctx context.Context) error {
		receipt, err := sendMail.Enqueue(ctx, q, mail{To: "ada@example.com"})
		if err == nil {
			_, err = q.Wait(ctx, receipt.ID)
		}
		return err
	}
}

// newSender makes the handler. An error from it would be retried, with backoff.
func newSender(streams host.Streams) work.Handler[mail] {
	return func(_ context.Context, m mail) error {
		_, err := fmt.Fprintln(streams.Stdout, "welcome,", m.To)
		return err
	}
}

//go:build linux

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// Flows run beside the other jobs, under a prefix of their own.
const (
	flowPrefix = "flows"
	saga       = queue.Kind[int64]("saga")
	echo       = queue.Kind[queue.ID]("echo")      // It signals its flow.
	canceller  = queue.Kind[queue.ID]("canceller") // It cancels its flow.

	compensations, mostFlows = 3, 200
	signalTimeout            = 100 * time.Millisecond
)

// A flow's number decides how it ends.
const succeeds, fails, isCancelled, endings = 0, 1, 2, 3

func openFlows(s store, plant string) (*queue.Queue, error) {
	return queue.New(withFlowBug(s, bug(plant)), queue.Config{Prefix: flowPrefix, MaxAttempts: 10_000, Telemetry: quiet()})
}

func tell(event flowEvent, n, value int64) { fmt.Printf("%c %s %d %d\n", lineFlow, event, n, value) }

func serveFlows(ctx context.Context, q *queue.Queue, lease time.Duration) error {
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Slots: 50, Lease: lease, Backoff: work.Constant(10 * time.Millisecond)})
	if err != nil {
		return err
	}
	saga.Handle(worker, runSaga)
	echo.Handle(worker, func(ctx context.Context, id queue.ID) error {
		return flow.Signal(ctx, q, id, "echo", nil, flow.Once("echo"))
	})
	canceller.Handle(worker, q.Cancel)
	return worker.Run(ctx)
}

func runSaga(ctx context.Context, n int64) error {
	began := time.Now().UnixNano()
	token, err := flow.Step(ctx, "first", func(context.Context) (int64, error) {
		tell(flowRan, n, began)
		return 1 + rand.Int64N(1<<50), nil
	})
	if err != nil {
		return err
	}
	tell(flowStored, n, time.Now().UnixNano())
	tell(flowToken, n, token)

	_, err = flow.StepTx(ctx, "write", func(_ context.Context, tx *sql.Tx) (bool, error) {
		_, err := tx.Exec(fmt.Sprintf(`INSERT INTO soak_step (n) VALUES (%d)`, n))
		return true, err
	})
	if err != nil {
		return err
	}
	for i := range compensations {
		flow.Undo(ctx, fmt.Sprint("undo ", i), func(context.Context) error {
			if rand.N(10) == 0 {
				return errors.New("a compensation fails now and then")
			}
			tell(flowUndid+flowEvent(fmt.Sprint(i)), n, time.Now().UnixNano())
			return nil
		}, flow.Attempts(10_000))
	}

	switch _, err := flow.Wait[bool](ctx, "go", signalTimeout); {
	case err == nil:
		tell(flowReceived, n, 0)
	case errors.Is(err, flow.ErrTimeout):
		tell(flowTimedOut, n, 0)
	default:
		return err
	}
	return endSaga(ctx, n)
}

// endSaga has waits without a timeout, so that a lost wake-up strands the flow.
func endSaga(ctx context.Context, n int64) error {
	self, _ := queue.Current(ctx)
	child, err := flow.Start(ctx, "child", echo.Job(self.ID))
	if err != nil {
		return err
	}
	_, waitErr := flow.Wait[any](ctx, "echo", 0)
	_, childErr := flow.Await[any](ctx, child)
	if err := errors.Join(waitErr, childErr); err != nil {
		return err
	}
	switch n % endings {
	case fails:
		return work.Permanent(errors.New("it fails on purpose"))
	case isCancelled:
		_, err := flow.Start(ctx, "cancel", canceller.Job(self.ID))
		return errors.Join(err, flow.Sleep(ctx, "for ever", queue.Forever))
	}
	return nil
}

// produceFlows never returns. It makes no more flows than are allowed, and signals each flow at about the time at which its wait runs out.
func produceFlows(ctx context.Context, q *queue.Queue, life int64, allowed func() int64) {
	first := life << 32
	for next := first; ; time.Sleep(10 * time.Millisecond) {
		room := allowed() - (next - first)
		if room <= 0 {
			continue
		}
		if counts, err := q.Counts(ctx); err != nil || counts.Unfinished() > mostFlows {
			continue
		}
		numbers := make([]int64, 1+rand.N(min(room, 10)))
		for i := range numbers {
			numbers[i], next = next, next+1
		}
		receipts, _ := saga.EnqueueMany(ctx, q, numbers) // After an error there are none.
		for i, receipt := range receipts {
			tell(flowAccepted, numbers[i], 0)
			time.AfterFunc(rand.N(8*signalTimeout), func() {
				if flow.Signal(ctx, q, receipt.ID, "go", true) == nil {
					tell(flowSignalled, numbers[i], 0)
				}
			})
		}
	}
}

// prepareFlows sets up an empty database.
func (d *driver) prepareFlows(ctx context.Context) (err error) {
	d.flows, err = openFlows(d.store, "")
	if err != nil {
		return err
	}
	_, err = d.store.DB().ExecContext(ctx, `CREATE TABLE soak_step (n bigint NOT NULL)`)
	for _, state := range []queue.State{queue.Succeeded, queue.Failed, queue.Cancelled} {
		err = errors.Join(err, d.flows.SetRetention(ctx, state, time.Second))
	}
	return err
}

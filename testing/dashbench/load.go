package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

type mail struct {
	To   string `json:"to"`
	Body string `json:"body"`
	Fail int    `json:"fail,omitempty"`
}

const (
	queues, kinds, failureGroups = 5, 20, 40

	followUp = queue.Kind[mail]("follow-up")
	step     = queue.Kind[mail]("step")
	longFlow = queue.Kind[int]("flow") // Its payload is its number of steps.

	jobsForEachKey, jobsForEachStep = 250, 2500
)

func kindOf(i int) queue.Kind[mail] { return queue.Kind[mail](fmt.Sprint("kind-", i%kinds)) }
func queueOf(i int) string          { return fmt.Sprint("queue-", i%queues) }

func newMail(i int) mail {
	return mail{To: fmt.Sprintf("user%d@example.com", i), Body: fmt.Sprintf("%0160d", i)}
}

// enqueue stores jobs a thousand to a call.
func enqueue(ctx context.Context, q *queue.Queue, jobs int, spec func(i int) queue.Spec) error {
	for done := 0; done < jobs; done += 1000 {
		specs := make([]queue.Spec, min(1000, jobs-done))
		for i := range specs {
			specs[i] = spec(done + i)
		}
		if _, err := q.Enqueue(ctx, specs...); err != nil {
			return err
		}
	}
	return nil
}

func workOff(ctx context.Context, q *queue.Queue) error {
	cfg := queue.WorkerConfig{Slots: 100, Queues: []string{queue.DefaultQueue}}
	for i := range queues {
		cfg.Queues = append(cfg.Queues, queueOf(i))
	}
	worker, err := queue.NewWorker(q, cfg)
	if err != nil {
		return err
	}
	handle := func(_ context.Context, m mail) error {
		if m.Fail > 0 {
			return work.Permanent(fmt.Errorf("%s: %s", m.To, strings.Repeat("no ", m.Fail)))
		}
		return nil
	}
	for i := range kinds {
		kindOf(i).Handle(worker, handle)
	}
	followUp.Handle(worker, handle)
	step.Handle(worker, handle)
	longFlow.Handle(worker, runLongFlow)
	_, err = worker.RunUntilIdle(ctx)
	return err
}

// fill stores jobs of which 2% have failed (half of them alike), 4% are scheduled, 4% are unserved and 2% are in one batch.
func fill(ctx context.Context, q *queue.Queue, jobs int) error {
	if schedules, err := q.Recurring(ctx); err != nil || len(schedules) > 0 {
		return err // It is filled already.
	}
	batch := followUp.Batch(queue.OnEnd, mail{})
	specs := []queue.Spec{step.Job(mail{}, queue.Unique("the-key"))}
	for range 40 {
		specs = append(specs, step.Job(mail{}, queue.WaitFor(queue.OnSuccess, specs[len(specs)/2].ID())))
	}
	_, err := q.Enqueue(ctx, append(specs, batch, kindOf(0).Job(mail{}, queue.InBatch(batch.ID())))...)
	err = errors.Join(err, enqueue(ctx, q, jobs, func(i int) queue.Spec {
		m, thousand := newMail(i), i/1000
		options := []queue.Option{queue.On(queueOf(thousand / kinds))}
		switch share := i % 50; {
		case i%100 == 0:
			m.Fail, thousand = 1, 0
		case share == 0:
			m.Fail = 1 + thousand/kinds%(failureGroups/kinds)
		case share <= 2:
			options = append(options, queue.After(24*time.Hour+time.Duration(i)*time.Second))
		case share <= 4:
			options = append(options, queue.On("unserved"))
		case share == 5:
			options = append(options, queue.InBatch(batch.ID()))
		}
		return kindOf(thousand).Job(m, options...)
	}))
	err = errors.Join(err, addKeysAndFlow(ctx, q, jobs))
	for i := 0; i < 20 && err == nil; i++ {
		name := fmt.Sprint("schedule-", i)
		err = kindOf(i).Recur(ctx, q, name, queue.Recurrence{Cron: "@yearly"}, mail{})
		if err == nil {
			_, err = q.RunRecurring(ctx, name)
		}
	}
	return errors.Join(err, workOff(ctx, q))
}

// drain returns the rate at which a worker gets through fresh jobs, while the least read of reads is made at each pace.
func drain(ctx context.Context, q *queue.Queue, jobs int, reads []*read, pace time.Duration) (float64, error) {
	if err := enqueue(ctx, q, jobs, func(i int) queue.Spec { return kindOf(0).Job(newMail(i)) }); err != nil {
		return 0, err
	}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	readErr := make(chan error, 1)
	go func() {
		var err error
		for due := time.Now().Add(pace); len(reads) > 0; due = due.Add(pace) {
			err = slices.MinFunc(reads, func(a, b *read) int { return len(a.times) - len(b.times) }).time()
			if err != nil || work.Sleep(reading, time.Until(due)) != nil {
				break
			}
		}
		readErr <- err
	}()
	began := time.Now()
	err := workOff(ctx, q)
	rate := float64(jobs) / time.Since(began).Seconds()
	stop()
	return rate, errors.Join(err, <-readErr)
}

// addKeysAndFlow adds ordered keys that each have a backlog, and a flow that waits after many steps.
// Both grow with the number of jobs.
func addKeysAndFlow(ctx context.Context, q *queue.Queue, jobs int) error {
	const backlog = 3
	keys := jobs / jobsForEachKey
	_, err := longFlow.Enqueue(ctx, q, jobs/jobsForEachStep)
	return errors.Join(err, enqueue(ctx, q, backlog*keys, func(i int) queue.Spec {
		return kindOf(0).Job(newMail(i), queue.On("unserved"), queue.Ordered("tenant", fmt.Sprint(i%keys)))
	}))
}

func runLongFlow(ctx context.Context, steps int) error {
	for i := range steps {
		if _, err := flow.Step(ctx, fmt.Sprint("step ", i), func(context.Context) (mail, error) { return newMail(i), nil }); err != nil {
			return err
		}
	}
	_, err := flow.Wait[bool](ctx, "go on", 0)
	return err
}

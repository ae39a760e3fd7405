package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
)

const million, day = 1_000_000, 24 * time.Hour

// backlogCases time plain jobs in a database that has a great many others.
func backlogCases() []benchCase {
	return []benchCase{
		behind("history", "with 5 million finished jobs stored", 5*million, workedOff(shape{})),
		behind("scheduled", "behind 1 million scheduled jobs", million, backlog(with(func(int) queue.Option { return queue.After(day) }))),
		behind("paused", "behind 1 million paused jobs", million, pausedBacklog),
		behind("blocked", "behind 1 million limited jobs", million, limitedBacklog),
		behind("waiting", "behind 1 million waiting jobs", million, func(d *database, jobs int) error {
			_, err := d.addFamily(jobs)
			return err
		}),
		behind("asleep", "behind 1 million sleeping flows", million, workedOff(shape{handler: func(ctx context.Context, _ mail) error {
			return flow.Sleep(ctx, "a day", day)
		}})),
		behind("foreign", "behind 1 million jobs of another kind", million, backlog(shape{spec: func(d *database, i int) queue.Spec {
			return queue.Kind[mail]("another").Job(d.load.Mail(i))
		}})),
	}
}

// filler adds some jobs to a database.
type filler func(d *database, jobs int) error

func behind(name, title string, jobs int, fill filler) benchCase {
	return benchCase{name, func(b *bench) (rows []row, _ error) {
		jobs, title := b.shrunk(jobs, "Drain "+title)
		err := b.onFresh(func(d *database) error {
			if err := fill(d, jobs); err != nil {
				return err
			}
			shaped, plain, err := b.besidePlain(func() (rates, error) {
				return d.cycle(shape{queues: []string{pausedQueue, queue.DefaultQueue}})
			})
			rows = []row{share(title, shaped.drain, plain.drain, 80, plainDrain)}
			return err
		})
		return rows, err
	}}
}

func backlog(s shape) filler {
	return func(d *database, jobs int) error {
		_, err := d.enqueue(jobs, s)
		return err
	}
}

// workedOff gives each job one attempt. It uses many slots, which only saves time.
func workedOff(s shape) filler {
	return func(d *database, jobs int) error {
		hurried := *d
		hurried.load.Jobs, hurried.load.Slots = jobs, 2000
		_, err := hurried.cycle(s)
		return err
	}
}

const pausedQueue = "paused"

func pausedBacklog(d *database, jobs int) error {
	return errors.Join(d.q.Pause(d.ctx, pausedQueue), backlog(with(func(int) queue.Option { return queue.On(pausedQueue) }))(d, jobs))
}

func limitedBacklog(d *database, jobs int) error {
	byTurns := with(func(i int) queue.Option { return queue.LimitKey(tenantGroup, strconv.Itoa(i%tenants)) })
	err := errors.Join(d.q.SetLimit(d.ctx, queue.Scope{Group: tenantGroup}, queue.Limit{Rate: 1, Per: day}), backlog(byTurns)(d, jobs))
	if err != nil {
		return err
	}
	_, err = d.drain(tenants, shape{}) // Each key has its one start of the day.
	return err
}

// addFamily adds a job that is due in a day, and children that wait for its success.
func (d *database) addFamily(children int) (parent queue.ID, _ error) {
	receipt, err := sendMail.Enqueue(d.ctx, d.q, mail{}, queue.After(day))
	if err != nil {
		return parent, err
	}
	return receipt.ID, backlog(with(func(int) queue.Option { return queue.WaitFor(queue.OnSuccess, receipt.ID) }))(d, children)
}

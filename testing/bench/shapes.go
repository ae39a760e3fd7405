package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

const sendMail, plainDrain, plainEnqueue = queuebench.SendMail, "the plain drain", "the plain enqueue"

func with(options func(i int) queue.Option) shape {
	return shape{spec: func(d *database, i int) queue.Spec { return sendMail.Job(d.load.Mail(i), options(i)) }}
}

func randomTenant(int) queue.Option { return queue.LimitKey("tenant", strconv.Itoa(rand.IntN(1000))) }

func shapeCases() []benchCase {
	const million = 1_000_000
	return []benchCase{
		behind("history", "with 5 million finished jobs stored", 5*million, nil, func(d *database, jobs int) error {
			_, err := d.enqueue(jobs, shape{})
			if err == nil {
				_, err = d.drain(jobs, shape{})
			}
			return err
		}),
		behind("scheduled", "behind 1 million scheduled jobs", million, nil, backlog(with(func(int) queue.Option { return queue.After(24 * time.Hour) }))),
		behind("paused", "behind 1 million paused jobs", million, []string{"paused", "default"}, func(d *database, jobs int) error {
			return errors.Join(d.q.Pause(d.ctx, "paused"), backlog(with(func(int) queue.Option { return queue.On("paused") }))(d, jobs))
		}),
		behind("blocked", "behind 1 million limited jobs", million, nil, func(d *database, jobs int) error {
			err := errors.Join(d.q.SetLimit(d.ctx, queue.Scope{Group: "tenant"}, queue.Limit{Rate: 1, Per: 24 * time.Hour}),
				backlog(with(func(i int) queue.Option { return queue.LimitKey("tenant", strconv.Itoa(i%1000)) }))(d, jobs))
			if err == nil {
				_, err = d.drain(1000, shape{}) // Each key has its one start of the day.
			}
			return err
		}),
		behind("foreign", "behind 1 million jobs of another kind", million, nil, backlog(shape{spec: func(d *database, i int) queue.Spec {
			return queue.Kind[mail]("another").Job(d.load.Mail(i))
		}})),
		{"wide", wide},
		featured("unique", "Unique jobs, with random keys", nil, func() shape {
			return with(func(int) queue.Option { return queue.Unique(strconv.FormatUint(rand.Uint64(), 16)) })
		}),
		featured("limited", "Limited jobs, with 1,000 random keys", func(d *database) error {
			return d.q.SetLimit(d.ctx, queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 5})
		}, func() shape { return with(randomTenant) }),
		featured("batched", "Batched jobs, 1,000 to a batch", nil, func() shape {
			var batch queue.ID
			return shape{spec: func(d *database, i int) queue.Spec {
				if i%queuebench.BulkSize > 0 {
					return sendMail.Job(d.load.Mail(i), queue.InBatch(batch))
				}
				followUp := sendMail.Batch(queue.OnSuccess, d.load.Mail(i))
				batch = followUp.ID()
				return followUp
			}}
		}),
		featured("ordered", "Ordered jobs, with 1,000 random keys", nil, func() shape {
			return with(func(int) queue.Option { return queue.Ordered("tenant", strconv.Itoa(rand.IntN(1000))) })
		}),
		featured("many", "Jobs handled 100 to a call", nil, func() shape { return shape{perCall: 100} }),
		{"complete", completing},
		{"latency", withLatency},
	}
}

func backlog(s shape) func(*database, int) error {
	return func(d *database, jobs int) error {
		_, err := d.enqueue(jobs, s)
		return err
	}
}

// behind times plain jobs in a database that fill has given many others.
func behind(name, title string, jobs int, queues []string, fill func(*database, int) error) benchCase {
	return benchCase{name, func(b *bench) (rows []row, _ error) {
		if b.shrink > 1 {
			title += fmt.Sprintf(" (÷%d)", b.shrink)
		}
		err := b.onFresh(func(d *database) error {
			if err := fill(d, jobs/b.shrink); err != nil {
				return err
			}
			rates, err := b.besidePlain(func() ([]float64, error) { return d.cycle(shape{queues: queues}) })
			if err == nil {
				rows = []row{share("Drain "+title, rates[1], rates[3], 80, plainDrain)}
			}
			return err
		})
		return rows, err
	}}
}

func featured(name, title string, prepare func(*database) error, newShape func() shape) benchCase {
	return benchCase{name, func(b *bench) ([]row, error) {
		rates, err := b.besidePlain(func() ([]float64, error) { return b.freshCycle(newShape(), prepare) })
		if err != nil {
			return nil, err
		}
		return []row{share(title+": enqueue", rates[0], rates[2], 50, plainEnqueue), share(title+": drain", rates[1], rates[3], 50, plainDrain)}, nil
	}}
}

func wide(b *bench) ([]row, error) {
	var s shape
	for i := range 100 {
		s.queues, s.kinds = append(s.queues, fmt.Sprint("queue-", i)), append(s.kinds, queue.Kind[mail](fmt.Sprint("kind-", i)))
	}
	s.spec = func(d *database, i int) queue.Spec {
		return s.kinds[rand.IntN(100)].Job(d.load.Mail(i), queue.On(s.queues[rand.IntN(100)]))
	}
	rates, err := b.besidePlain(func() ([]float64, error) { return b.freshCycle(s, nil) })
	if err != nil {
		return nil, err
	}
	return []row{share("Drain over 100 queues and 100 kinds", rates[1], rates[3], 50, plainDrain)}, nil
}

func completing(b *bench) ([]row, error) {
	s := shape{handler: func(ctx context.Context, m mail) error {
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			_, err := tx.Exec(`INSERT INTO sent VALUES (?)`, m.To)
			return err
		})
	}}
	rates, err := b.besidePlain(func() ([]float64, error) {
		return b.freshCycle(s, func(d *database) error {
			_, err := d.store.DB().Exec(`CREATE TABLE sent (address TEXT)`)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return []row{share("Jobs that finish in their own transaction", rates[1], rates[3], 50, plainDrain)}, nil
}

// distantStore stands for a database across a network.
type distantStore struct {
	queue.Store
	latency    time.Duration
	roundTrips atomic.Int64
}

func (s *distantStore) travel() {
	s.roundTrips.Add(1)
	time.Sleep(s.latency)
}

func (s *distantStore) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	s.travel()
	return s.Store.Read(ctx, prefix, query)
}

func (s *distantStore) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	s.travel()
	return s.Store.Write(ctx, prefix, change)
}

func withLatency(b *bench) (rows []row, _ error) {
	for _, latency := range []time.Duration{time.Millisecond, 10 * time.Millisecond} {
		for _, slots := range []int{100, 1000} {
			figures, err := b.medians(func() (figures []float64, _ error) {
				err := b.onFresh(func(d *database) (err error) {
					store := &distantStore{Store: d.store, latency: latency}
					if d.q, err = queue.New(store, queue.Config{}); err != nil {
						return err
					}
					d.load.Slots, d.load.Jobs = slots, b.load.Jobs/2
					rates, err := d.cycle(shape{})
					if err == nil {
						figures = []float64{rates[1], float64(store.roundTrips.Load()) / float64(d.load.Jobs)}
					}
					return err
				})
				return figures, err
			})
			if err != nil {
				return nil, err
			}
			rows = append(rows, judged(fmt.Sprintf("Drain with %v added to each round trip, %d slots", latency, slots),
				fmt.Sprintf("%s, %.4f round trips a job", perSecond(figures[0]), figures[1]), "at most 0.05 a job", figures[1] <= .05))
		}
	}
	return rows, nil
}

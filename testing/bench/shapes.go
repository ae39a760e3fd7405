package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	plainDrain, plainEnqueue = "the plain drain", "the plain enqueue"
	tenantGroup, tenants     = "tenant", 1000
)

// shapeCases time jobs that use a feature, beside plain ones.
func shapeCases() []benchCase {
	return []benchCase{
		{"wide", wideDrain},
		featured("unique", "Unique jobs, with random keys", uniqueJobs),
		featured("limited", "Limited jobs, with 1,000 random keys", limitedJobs),
		featured("ordered", "Ordered jobs, with 1,000 random keys", orderedJobs),
		featured("batched", "Batched jobs, 1,000 to a batch", batchedJobs),
		{"complete", completingJobs},
		{"many", callsOfMany},
		{"slow", slowHandlers},
	}
}

func with(option func(i int) queue.Option) shape {
	return shape{spec: func(d *database, i int) queue.Spec { return sendMail.Job(d.load.Mail(i), option(i)) }}
}

func uniqueJobs() shape {
	return with(func(int) queue.Option { return queue.Unique(strconv.FormatUint(rand.Uint64(), 16)) })
}

func limitedJobs() shape {
	s := with(func(int) queue.Option { return queue.LimitKey(tenantGroup, strconv.Itoa(rand.IntN(tenants))) })
	s.prepare = func(d *database) error {
		return d.q.SetLimit(d.ctx, queue.Scope{Group: tenantGroup}, queue.Limit{Concurrency: 5})
	}
	return s
}

func orderedJobs() shape {
	return with(func(int) queue.Option { return queue.Ordered(tenantGroup, strconv.Itoa(rand.IntN(tenants))) })
}

func batchedJobs() shape {
	var batch queue.ID
	return shape{spec: func(d *database, i int) queue.Spec {
		if i%queuebench.BulkSize > 0 {
			return sendMail.Job(d.load.Mail(i), queue.InBatch(batch))
		}
		followUp := sendMail.Batch(queue.OnSuccess, d.load.Mail(i))
		batch = followUp.ID()
		return followUp
	}}
}

func wideJobs() shape {
	const width = 100
	var s shape
	for i := range width {
		s.queues = append(s.queues, fmt.Sprint("queue-", i))
		s.kinds = append(s.kinds, queue.Kind[mail](fmt.Sprint("kind-", i)))
	}
	s.spec = func(d *database, i int) queue.Spec {
		return s.kinds[rand.IntN(width)].Job(d.load.Mail(i), queue.On(s.queues[rand.IntN(width)]))
	}
	return s
}

func featured(name, title string, newShape func() shape) benchCase {
	return benchCase{name, func(b *bench) ([]row, error) {
		shaped, plain, err := b.besidePlain(func() (rates, error) { return b.freshCycle(newShape()) })
		return []row{
			share(title+": enqueue", shaped.enqueue, plain.enqueue, 50, plainEnqueue),
			share(title+": drain", shaped.drain, plain.drain, 50, plainDrain),
		}, err
	}}
}

func wideDrain(b *bench) ([]row, error) {
	shaped, plain, err := b.besidePlain(func() (rates, error) { return b.freshCycle(wideJobs()) })
	return []row{share("Drain over 100 queues and 100 kinds", shaped.drain, plain.drain, 50, plainDrain)}, err
}

// recording returns jobs that each add a row to a table, in the transaction that finishes them.
func recording(perCall int) shape {
	var insert string
	record := func(ctx context.Context, mails []mail) error {
		marks, addresses := make([]string, len(mails)), make([]any, len(mails))
		for i := range mails {
			marks[i], addresses[i] = fmt.Sprintf("($%d)", i+1), mails[i].To
		}
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			_, err := tx.Exec(insert+strings.Join(marks, ","), addresses...)
			return err
		})
	}
	return shape{
		perCall: perCall, handleMany: record,
		handler: func(ctx context.Context, m mail) error { return record(ctx, []mail{m}) },
		prepare: func(d *database) error {
			insert = `INSERT INTO ` + d.table("sent") + ` VALUES `
			_, err := d.store.DB().Exec(`CREATE TABLE ` + d.table("sent") + ` (address TEXT)`)
			return err
		},
	}
}

func completingJobs(b *bench) ([]row, error) {
	const title = "Jobs that finish in their own transaction"
	shaped, plain, err := b.besidePlain(func() (rates, error) { return b.freshCycle(recording(0)) })
	if b.server.kind == onSQLite {
		return []row{share(title, shaped.drain, plain.drain, 50, plainDrain)}, err
	}
	return []row{against(title, shaped.drain, b.peers.best("", drain, "river"), 2, "River's drain")}, err
}

func callsOfMany(b *bench) ([]row, error) {
	shaped, plain, err := b.besidePlain(func() (rates, error) { return b.freshCycle(recording(100)) })
	return []row{share("HandleMany, 100 to a call and a transaction", shaped.drain, plain.drain, 100, plainDrain)}, err
}

// slowHandlers shows how full a worker keeps its slots with handlers that take time, and that sometimes fail.
func slowHandlers(b *bench) (rows []row, _ error) {
	const shortest, longest, failsOneIn, jobsForEachSlot = 5 * time.Millisecond, 50 * time.Millisecond, 20, 100
	for _, slots := range []int{100, 1000} {
		figures, err := b.medians(func() ([]float64, error) {
			var busy atomic.Int64
			sized := *b
			sized.load.Slots, sized.load.Jobs = slots, slots*jobsForEachSlot
			measured, err := sized.freshCycle(shape{retries: true, handler: func(ctx context.Context, _ mail) error {
				began := time.Now()
				time.Sleep(shortest + rand.N(longest-shortest))
				busy.Add(int64(time.Since(began)))
				if work.Attempt(ctx) == 1 && rand.N(failsOneIn) == 0 {
					return errors.New("a first attempt fails")
				}
				return nil
			}})
			slotSeconds := float64(slots) * float64(sized.load.Jobs) / measured.drain
			return []float64{measured.drain, 100 * time.Duration(busy.Load()).Seconds() / slotSeconds}, err
		})
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{
			title:  fmt.Sprintf("Handlers of 5 to 50 ms, 5%% failing, %d slots", slots),
			figure: fmt.Sprintf("%s, the slots %.0f%% busy", perSecond(figures[0]), figures[1]),
		})
	}
	return rows, nil
}

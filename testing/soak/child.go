//go:build linux

package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
)

// A child reports to the ledger by lines on its standard output: a letter and a number.
const roleVariable, databaseVariable = "SOAK_ROLE", "SOAK_DATABASE"

// Each payload is a job's number: its producer's life in the high half, and a count in the low.
const (
	plain   = queue.Kind[int64]("plain")
	writing = queue.Kind[int64]("writing") // Its effect must happen exactly once.
	limited = queue.Kind[int64]("limited")
	grouped = queue.Kind[int64]("grouped") // Its handler takes many jobs at once, and has an effect for each.
	child   = queue.Kind[int64]("child")
	tick    = queue.Kind[int64]("tick")
)

const tenantLimit, mostBacklog, mostInCall = 2, 5000, 50

type store interface {
	queue.Store
	DB() *sql.DB
	Close() error
}

func quiet() work.Telemetry { return work.Telemetry{Logger: slog.New(slog.DiscardHandler)} }

func openQueue(ctx context.Context, database, plant string) (s store, q *queue.Queue, err error) {
	switch {
	case pgstore.IsConnectionString(database):
		s, err = pgstore.Open(ctx, database, pgstore.Config{})
	case sqlserverstore.IsConnectionString(database):
		s, err = sqlserverstore.Open(ctx, database, sqlserverstore.Config{Telemetry: quiet()})
	default:
		s, err = sqlitestore.Open(ctx, database)
	}
	if err == nil {
		q, err = bug(plant).newQueue(s, queue.Config{MaxAttempts: 10_000, Telemetry: quiet()})
	}
	return s, q, err
}

// part is what a child is to do. It gets that as JSON, in roleVariable.
type part struct {
	Role            string
	Life            int64
	Seed            uint64
	Lease           time.Duration
	Plant           string
	Padding         int
	JobsForEachFlow int64
}

func playChild(ctx context.Context, encoded string) error {
	var p part
	if err := json.Unmarshal([]byte(encoded), &p); err != nil {
		return err
	}
	s, q, err := openQueue(ctx, os.Getenv(databaseVariable), p.Plant)
	for ; err != nil; s, q, err = openQueue(ctx, os.Getenv(databaseVariable), p.Plant) {
		time.Sleep(50 * time.Millisecond) // It started during a fault.
	}
	flows, err := openFlows(s, p.Plant)
	if err != nil {
		return err
	}
	if p.Role == "producer" {
		var produced atomic.Int64
		go produceFlows(ctx, flows, p.Life, func() int64 { return produced.Load() / p.JobsForEachFlow })
		produce(ctx, q, p, &produced)
	}
	if p.Role == "elder" {
		go reportHealth()
	}
	ended := make(chan error)
	go func() { ended <- serve(ctx, q, p.Lease) }()
	go func() { ended <- serveFlows(ctx, flows, p.Lease) }()
	return <-ended
}

func reportHealth() {
	for range time.Tick(time.Second) {
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		fmt.Printf("%c %d\n%c %d\n", lineHeap, memory.HeapInuse+memory.StackInuse, lineGoroutines, runtime.NumGoroutine())
	}
}

func serve(ctx context.Context, q *queue.Queue, lease time.Duration) error {
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Slots: 100, Lease: lease, Backoff: work.Constant(10 * time.Millisecond)})
	if err != nil {
		return err
	}
	ran := func(ctx context.Context, n int64) error {
		if n%97 == 0 && work.Attempt(ctx) == 1 {
			return errors.New("a first attempt fails")
		}
		_, err := fmt.Printf("%c %d\n", lineRan, n)
		return err
	}
	write := func(ctx context.Context, n int64) error {
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			_, err := tx.Exec(fmt.Sprintf(`INSERT INTO soak_effect (n) VALUES (%d)`, n)) // Each driver marks parameters in its own way.
			return err
		})
	}
	plain.Handle(worker, ran)
	writing.Handle(worker, write)
	ordered.Handle(worker, takeTurn)
	grouped.HandleMany(worker, mostInCall, writeMany)
	limited.Handle(worker, func(ctx context.Context, n int64) error {
		return errors.Join(work.Sleep(ctx, time.Millisecond), ran(ctx, n))
	})
	child.Handle(worker, func(ctx context.Context, n int64) error {
		info, _ := queue.Current(ctx)
		job, err := q.Job(ctx, info.ID)
		if err != nil {
			return err
		}
		if job.Batch != nil && !job.Batch.Met() || job.Batch == nil && job.Parents[0].State != queue.Succeeded {
			fmt.Printf("%c %d\n", lineEarly, n)
		}
		return ran(ctx, n)
	})
	tick.Handle(worker, func(ctx context.Context, _ int64) error {
		info, _ := queue.Current(ctx)
		return write(ctx, -info.Tick.Unix())
	})
	return worker.Run(ctx)
}

// writeMany fails some jobs by themselves, and now and then the whole call.
func writeMany(ctx context.Context, numbers []int64) error {
	var values []string
	for i, n := range numbers {
		firstAttempt := func() bool {
			info, _ := queue.Current(queue.Item(ctx, i))
			return info.Attempt == 1
		}
		switch {
		case n%499 == 0 && firstAttempt():
			return errors.New("a call fails")
		case n%97 == 0 && firstAttempt():
			queue.FailItem(ctx, i, errors.New("a first attempt fails"))
		default:
			values = append(values, fmt.Sprintf("(%d)", n))
		}
	}
	if len(values) == 0 {
		return nil
	}
	return queue.Complete(ctx, func(tx *sql.Tx) error {
		return execAll(ctx, tx, `INSERT INTO soak_effect (n) VALUES `+strings.Join(values, ", "))
	})
}

// awaitRoom returns once the workers have caught up.
func awaitRoom(ctx context.Context, q *queue.Queue) {
	for ; ; time.Sleep(50 * time.Millisecond) {
		if counts, err := q.Counts(ctx); err == nil && counts.Unfinished() <= mostBacklog {
			return
		}
	}
}

// produce never returns. It reports a job only once Enqueue has.
func produce(ctx context.Context, q *queue.Queue, p part, produced *atomic.Int64) {
	life, planted, random := p.Life, bug(p.Plant), rand.New(rand.NewPCG(p.Seed, uint64(p.Life)))
	turns := series(life << 32)
	for next, countAt := life<<32, int64(0); ; {
		if next >= countAt {
			awaitRoom(ctx, q)
			countAt = next + mostBacklog/5
		}
		first := next
		var specs []queue.Spec
		twins := map[int]bool{}
		add := func(spec func(n int64) queue.Spec) queue.ID {
			specs, next = append(specs, spec(next)), next+1
			return specs[len(specs)-1].ID()
		}
		job := func(kind queue.Kind[int64], options ...queue.Option) queue.ID {
			return add(func(n int64) queue.Spec { return kind.Job(n, options...) })
		}
		for range 1 + random.IntN(400) {
			for range p.Padding {
				job(plain)
			}
			switch mix := random.IntN(100); {
			case mix < 2 && planted == "early":
				job(child, queue.WaitFor(queue.OnEnd, job(writing, queue.StartWithin(time.Microsecond))))
			case mix < 2:
				job(child, queue.WaitFor(queue.OnSuccess, job(writing)))
			case mix < 3:
				batch := add(func(n int64) queue.Spec { return child.Batch(queue.OnSuccess, n) })
				job(plain, queue.InBatch(batch))
				job(writing, queue.InBatch(batch))
			case mix < 8:
				job(limited, queue.LimitKey("tenant", strconv.Itoa(random.IntN(20))))
			case mix < 13:
				key := queue.Unique(strconv.FormatInt(next, 36))
				job(plain, key)
				twins[len(specs)] = true
				if planted == "unique" {
					key = queue.Unique(strconv.FormatInt(next, 36))
				}
				job(plain, key)
			case mix < 16:
				job(plain, queue.After(time.Duration(random.IntN(50))*time.Millisecond))
			case mix < 25:
				job(writing)
			case mix < 40:
				job(grouped)
			case mix >= 97:
				add(func(n int64) queue.Spec { return turns.job(n, planted, random) })
			default:
				job(plain)
			}
		}
		if _, err := q.Enqueue(ctx, specs...); err != nil {
			turns = series(next)
			continue
		}
		produced.Add(int64(len(specs)))
		var lines []byte
		for i := range specs {
			letter := lineAccepted
			if twins[i] {
				letter = lineTwin
			}
			lines = fmt.Appendf(lines, "%c %d\n", letter, first+int64(i))
		}
		_, _ = os.Stdout.Write(lines) // The ledger ignores a line that a kill cuts short.
	}
}

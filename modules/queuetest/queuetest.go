// Package queuetest gives a test a real, throw-away queue whose clock stands still until the test moves it.
//
// Its worker has ONE SLOT unless told otherwise, so jobs never overlap, and a limit that is missing or broken goes
// unnoticed. Test a limit with [Together], and handlers that race with more Slots in [Config.Worker].
package queuetest

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

// TB is the part of [testing.TB] that a [Bench] uses.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// Config tunes a [Bench]. The zero value is ready to use.
type Config struct {
	Queue  queue.Config       // Logs are dropped unless its Telemetry has a Logger.
	Worker queue.WorkerConfig // Zero Slots means 1 here, so that jobs run in a fixed order.
	Start  time.Time          // Where the clock starts. Zero means midnight UTC on 1 January 2030.
}

// Bench is a queue on a temporary SQLite file, with a worker that runs only when told to.
// The worker has one slot by default: see [Together]. Any error fails the test.
type Bench struct {
	Queue  *queue.Queue
	Worker *queue.Worker      // Give it handlers with [queue.Kind.Handle].
	Store  *sqlitestore.Store // Its DB is for the program's own tables.

	t            TB
	workerConfig queue.WorkerConfig
	now          atomic.Int64
}

// New returns a Bench that is removed when the test ends.
func New(t TB, cfg Config) *Bench {
	t.Helper()
	b := &Bench{t: t}
	b.now.Store(cmp.Or(cfg.Start, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)).UnixMicro())
	cfg.Queue.Telemetry.Logger = cmp.Or(cfg.Queue.Telemetry.Logger, slog.New(slog.DiscardHandler))
	cfg.Worker.Slots = cmp.Or(cfg.Worker.Slots, 1)
	b.workerConfig = cfg.Worker

	var err error
	b.Store, err = sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"), sqlitestore.Clock(b.Now))
	b.check(err)
	t.Cleanup(func() { b.check(b.Store.Close()) })
	b.Queue, err = queue.New(b.Store, cfg.Queue)
	b.check(err)
	b.Worker, err = queue.NewWorker(b.Queue, cfg.Worker)
	b.check(err)
	return b
}

func (b *Bench) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("queuetest: %v", err)
	}
}

// Now returns the queue's time. Handlers' timeouts and sleeps still use the real one.
func (b *Bench) Now() time.Time { return time.UnixMicro(b.now.Load()).UTC() }

// RunUntilIdle runs jobs, and those that they enqueue, until none can start without time passing.
func (b *Bench) RunUntilIdle() {
	b.t.Helper()
	b.run()
}

func (b *Bench) run() (next time.Duration) {
	b.t.Helper()
	next, err := b.Worker.RunUntilIdle(b.t.Context())
	b.check(err)
	return next
}

// Advance lets d pass with the worker running. It stops the clock at each delay, retry, tick and deadline
// on the way, and runs until idle there and at the end.
func (b *Bench) Advance(d time.Duration) {
	b.t.Helper()
	for next := b.run(); d > 0; next = b.run() {
		step := min(cmp.Or(next, d), d)
		b.Skip(step)
		d -= step
	}
}

// Skip moves the clock by d and runs nothing, as if every node were down.
func (b *Bench) Skip(d time.Duration) { b.now.Add(d.Microseconds()) }

// Job returns one job in full.
func (b *Bench) Job(id queue.ID) *queue.Job {
	b.t.Helper()
	job, err := b.Queue.Job(b.t.Context(), id)
	b.check(err)
	return job
}

// Jobs returns the jobs that match filter, with their payloads, in the order in which they were made.
func (b *Bench) Jobs(filter queue.Filter) (jobs []*queue.Job) {
	b.t.Helper()
	for page := (queue.Page{Size: queue.MaxPage, Details: true}); ; {
		result, err := b.Queue.List(b.t.Context(), filter, page)
		b.check(err)
		jobs, page.After = append(jobs, result.Jobs...), result.Next
		if page.After == nil {
			slices.SortFunc(jobs, func(a, b *queue.Job) int { return a.ID.Compare(b.ID) })
			return jobs
		}
	}
}

// Enqueued returns the payloads of a kind's jobs, in the order in which they were made.
// If states are given, it returns only those of the jobs in them.
func Enqueued[T any](b *Bench, kind queue.Kind[T], states ...queue.State) (payloads []T) {
	b.t.Helper()
	for _, job := range b.Jobs(queue.Filter{Kind: kind.Name(), States: states}) {
		var payload T
		b.check(json.Unmarshal(job.Payload, &payload))
		payloads = append(payloads, payload)
	}
	return payloads
}

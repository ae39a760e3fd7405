// Package queue is a durable job queue. A job is on disk once Enqueue returns, and is delivered
// at least once; with [Complete], its effect on the queue's own database happens exactly once.
//
// A [Kind] names a job type, a [Queue] enqueues and inspects jobs, and a [Worker] runs them.
// Jobs live in a [Store], such as the one in the sqlitestore module.
package queue

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/queue/combine"
	"github.com/jobmill/jobmill/modules/work"
)

// Config tunes a [Queue]. The zero value is ready to use.
type Config struct {
	// Prefix lets several services share a database: up to 50 ASCII letters, digits and any of "_-".
	// With "myapp", the queue "default" is stored as "myapp.default", and the Queue sees only its own
	// jobs, unique keys, limits, settings and recurring jobs. Empty is a prefix like any other.
	Prefix string

	MaxAttempts int            // For jobs that set none. Zero means 10.
	MaxPayload  int            // The most bytes in a job's JSON. Zero means 1 MiB; at most 64 MiB.
	Telemetry   work.Telemetry // Used by the Queue's workers too.

	// Reader serves lists, counts and history, from a replica say. Nil means the store.
	// Writes, and reads of one job, always go to the store.
	Reader Reader

	// OnFailed is called for each job that ends as Failed, also by a crash. It runs as a job of its own
	// on the failed job's queue, so it is retried, and called at least once. Set it on every node.
	OnFailed work.Handler[*Job]
}

// Queue enqueues and inspects the jobs of one store. It is safe for concurrent use.
// Share one per process: concurrent enqueues then share commits and wake its workers at once.
type Queue struct {
	store   Store
	cfg     Config
	log     *slog.Logger
	metrics metrics
	// A job with a key or a link may have to wait for a row, so plain jobs commit apart from those.
	plainInserts, otherInserts combine.Group[*insertion]

	mu     sync.Mutex
	shifts []*shift // The running workers.

	suspectRunning atomic.Bool // A process runs one twice-crashed job at a time.
}

// New checks cfg and returns a Queue on store. The caller still owns store, and closes it last.
func New(store Store, cfg Config) (*Queue, error) {
	if store == nil {
		return nil, errors.New("queue: the store is nil; open one with sqlitestore.Open")
	}
	cfg.MaxAttempts = cmp.Or(cfg.MaxAttempts, 10)
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, 1<<20)
	if err := errors.Join(
		checkPrefix(cfg.Prefix),
		checkRange("MaxAttempts", cfg.MaxAttempts, 1, maxAttempts),
		checkRange("MaxPayload", cfg.MaxPayload, 1, maxPayloadLimit),
	); err != nil {
		return nil, fmt.Errorf("queue: %w", err)
	}
	if cfg.Reader == nil {
		cfg.Reader = store
	}
	metrics, err := newMetrics(cfg.Telemetry.Metrics)
	if err != nil {
		return nil, fmt.Errorf("queue: create its metrics: %w", err)
	}
	q := &Queue{store: store, cfg: cfg, log: cfg.Telemetry.Log(), metrics: metrics}
	q.plainInserts.Flush, q.otherInserts.Flush = q.flushInserts, q.flushInserts
	return q, nil
}

// Prefix returns [Config.Prefix].
func (q *Queue) Prefix() string { return q.cfg.Prefix }

// wakeChores makes this process's workers see a changed schedule or setting now.
func (q *Queue) wakeChores() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.shifts {
		signal(s.choresWoken)
	}
}

// wakeWorkers makes this process's workers look for jobs now, ahead of their next poll.
func (q *Queue) wakeWorkers() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.shifts {
		signal(s.woken)
	}
}

// signal leaves a token in a channel of capacity 1, unless one is there already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

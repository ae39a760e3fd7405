// Package queue is a durable job queue. A job is on disk once Enqueue returns, and is delivered
// at least once; with [Complete], its effect on the queue's own database happens exactly once.
//
// A [Kind] names a job type, a [Queue] enqueues and inspects jobs, and a [Worker] runs them.
// Jobs live in a [Store], such as the one in the sqlitestore module.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/work"
)

// Store keeps a queue's jobs. The modules sqlitestore, pgstore and sqlserverstore each have one,
// and package driver says what a store implements.
type Store = driver.Store

// Reader is the part of a [Store] that a replica can serve.
type Reader = driver.Reader

// Config tunes a [Queue]. The zero value is ready to use.
type Config struct {
	// Prefix lets several services share a database: up to 50 ASCII letters, digits and any of "_-".
	// With "myapp", the queue "default" is stored as "myapp.default", and the Queue sees only its own
	// jobs, unique keys, limits, settings and recurring jobs. Empty is a prefix like any other.
	Prefix string

	MaxAttempts int            // It applies to jobs that set none. Zero means 10.
	MaxPayload  int            // It bounds the bytes in a job's JSON, and may be up to 64 MiB. Zero means 1 MiB.
	Telemetry   work.Telemetry // The Queue's workers use it too.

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
	access
	engine  *engine.Engine
	cfg     Config
	log     *slog.Logger
	metrics metrics
}

// access lets package operate read what only the dashboard and the command show.
type access = engine.Access

// These are the defaults of [Config].
const defaultMaxAttempts, defaultMaxPayload = 10, mebibyte

// New checks cfg and returns a Queue on store. The caller still owns store, and closes it last.
func New(store Store, cfg Config) (*Queue, error) {
	if store == nil {
		return nil, errors.New("queue: the store is nil; open one with sqlitestore.Open")
	}
	cfg.MaxAttempts = cmp.Or(cfg.MaxAttempts, defaultMaxAttempts)
	cfg.MaxPayload = cmp.Or(cfg.MaxPayload, defaultMaxPayload)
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
	q := &Queue{engine: engine.New(store, cfg.Prefix), cfg: cfg, log: cfg.Telemetry.Log(), metrics: metrics}
	q.access = engine.NewAccess(q.engine, cfg.Reader)
	return q, nil
}

// Prefix returns [Config.Prefix].
func (q *Queue) Prefix() string { return q.cfg.Prefix }

// Primary returns a Queue like q whose lists and counts come from the store, and never from [Config.Reader].
func (q *Queue) Primary() *Queue {
	primary := *q
	primary.cfg.Reader = q.engine.Store
	primary.access = engine.NewAccess(q.engine, q.engine.Store)
	return &primary
}

// failed says what a call was doing when it met an error. It returns nil for nil.
func failed(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("queue: %s: %w", what, err)
}

// mayWrite refuses a write from inside Complete, which would wait for itself.
func mayWrite(ctx context.Context) error {
	if worker.InsideComplete(ctx) {
		return errors.New("inside Complete or flow.StepTx this would wait for that very transaction; do it before or after")
	}
	return nil
}

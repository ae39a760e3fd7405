package engine

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// LostWorker is a worker that died or fell silent, with the time at which its jobs were rescued.
type LostWorker struct {
	rules.Lost
	At driver.Time
}

// LostWorkers returns the workers that were lost within [rules.LostKept], the latest first.
func (e *Engine) LostWorkers(ctx context.Context) ([]LostWorker, error) {
	remembered := driver.DueQuery{Type: rules.TypeLost, After: driver.Now, Until: driver.Never, Limit: everything}
	rows, err := e.Read(ctx, e.Store, &driver.Query{Due: []driver.DueQuery{remembered}})
	if err != nil {
		return nil, err
	}
	var workers []LostWorker
	for _, record := range slices.Backward(rows.Due[0]) {
		worker := LostWorker{At: record.At}
		if err := json.Unmarshal(record.Data, &worker.Lost); err != nil {
			return nil, err
		}
		workers = append(workers, worker)
	}
	return workers, nil
}

// TakesWrites reports whether the store lets a worker write before ctx ends. It changes nothing: it asks to remove
// a worker that does not exist, which a store refuses only once it has the locks that a lease's renewal needs.
func (e *Engine) TakesWrites(ctx context.Context) bool {
	const nobody = 1 << 62 // It is the least id, and the least version, that could ever be drawn.
	change := &driver.Change{Version: nobody, Worker: &driver.WorkerWrite{ID: nobody, Expect: nobody}}
	_, err := Persist(ctx, func(ctx context.Context) (*driver.Written, error) { return e.Store.Write(ctx, e.Prefix, change) })
	return !Transient(err) && !errors.Is(err, context.DeadlineExceeded)
}

// Lag returns how far a replica is behind, as the workers' renewals show it. Anything up to a lease counts as zero,
// since the replica may lack only the very last renewal.
func (e *Engine) Lag(ctx context.Context, replica driver.Reader) (lag time.Duration, _ error) {
	written, err := e.Read(ctx, e.Store, &driver.Query{Workers: true})
	if err != nil {
		return 0, err
	}
	copied, err := e.Read(ctx, replica, &driver.Query{Workers: true})
	if err != nil {
		return 0, err
	}
	for _, row := range written.Workers {
		worker := rules.DecodeWorker(row)
		known := worker.StartedAt
		for _, other := range copied.Workers {
			if other.ID == worker.ID {
				known = other.At
			}
		}
		if behind := worker.SeenAt.Sub(known); behind > worker.Lease {
			lag = max(lag, behind)
		}
	}
	return lag, nil
}

// Foresee runs a rule on the stored rows and returns its error, but writes nothing.
func (e *Engine) Foresee(ctx context.Context, rule Rule) error {
	_, err := Persist(ctx, func(ctx context.Context) (*rules.Unit, error) { return e.decide(ctx, e.Store, &decision{rule: rule}) })
	return err
}

package queue

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/combine"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
)

// Spec is a job that is not stored yet; [Kind.Job] makes one. Its id is fixed, so enqueuing
// the same Spec again, say after an [*OutcomeUnknownError], makes no second job.
type Spec struct {
	job rules.NewJob
	err error
}

// ID returns the id that the job will have.
func (s Spec) ID() ID { return s.job.ID }

// Receipt identifies an enqueued job.
type Receipt struct {
	ID        ID   `json:"id"`
	Duplicate bool `json:"duplicate,omitempty"` // No job was added: ID is the one that holds the unique key.
	Replaced  bool `json:"replaced,omitempty"`  // That job took the new payload and options.
}

// Enqueue stores jobs of any kinds, all or none, and returns their receipts in the same order
// once they are on disk. Concurrent calls share a commit, but not each other's errors.
// An [*OutcomeUnknownError] means that the jobs may be stored; after any other error they are not.
func (q *Queue) Enqueue(ctx context.Context, specs ...Spec) ([]Receipt, error) {
	jobs, err := q.admit(ctx, specs)
	if err != nil || len(jobs) == 0 {
		return nil, err
	}
	if worker.InsideComplete(ctx) {
		return nil, errors.New(
			"queue: Enqueue inside Complete or flow.StepTx would wait for that very transaction; use EnqueueTx")
	}
	ordered, restore := parentsFirst(jobs)
	receipts, err := q.engine.Enqueue(ctx, ordered)
	switch {
	case errors.Is(err, combine.ErrLeftLate), errors.Is(err, ErrNoReply):
		unknown := &OutcomeUnknownError{Err: err}
		for _, job := range jobs {
			unknown.IDs = append(unknown.IDs, job.ID)
		}
		return nil, unknown
	case err != nil:
		return nil, fmt.Errorf("queue: nothing was enqueued: %w", err)
	}
	return restore(receipts), nil
}

// EnqueueTx stores jobs inside tx, which must be on the queue's database. They exist if and when
// tx commits, and workers find them at their next poll.
func (q *Queue) EnqueueTx(ctx context.Context, tx *sql.Tx, specs ...Spec) ([]Receipt, error) {
	if tx == nil {
		return nil, errors.New("queue: EnqueueTx needs a transaction; without one, use Enqueue")
	}
	return q.EnqueueIn(ctx, q.engine.Store.In(tx), specs...)
}

// EnqueueIn is [Queue.EnqueueTx] for a transaction that is no *sql.Tx. The store turns that into
// its tables, as pgstore's Tx does for a pgx.Tx.
func (q *Queue) EnqueueIn(ctx context.Context, tx driver.Tables, specs ...Spec) ([]Receipt, error) {
	jobs, err := q.admit(ctx, specs)
	if err != nil || len(jobs) == 0 {
		return nil, err
	}
	ordered, restore := parentsFirst(jobs)
	receipts, err := q.engine.EnqueueIn(ctx, tx, ordered)
	if err != nil {
		return nil, fmt.Errorf("queue: enqueue in a transaction: %w", err)
	}
	return restore(receipts), nil
}

func checkEnqueueSize(jobs, bytes int) error {
	if bytes > MaxEnqueueBytes {
		return fmt.Errorf("queue: a call with over %d MiB of payloads is %w; split it into smaller calls",
			MaxEnqueueBytes/mebibyte, ErrTooLarge)
	}
	if jobs > MaxEnqueue {
		return fmt.Errorf("queue: a call with %d jobs is %w; split it into calls of up to %d", jobs,
			ErrTooLarge, MaxEnqueue)
	}
	return nil
}

// admit checks the specs and applies the queue's defaults.
func (q *Queue) admit(ctx context.Context, specs []Spec) ([]rules.NewJob, error) {
	bytes := 0
	for i := range specs {
		bytes += len(specs[i].job.Payload)
	}
	if err := checkEnqueueSize(len(specs), bytes); err != nil {
		return nil, err
	}
	jobs := make([]rules.NewJob, len(specs))
	traced := worker.MetaOf(ctx)
	for i := range specs {
		job := &jobs[i]
		*job = specs[i].job
		job.MaxAttempts = cmp.Or(job.MaxAttempts, q.cfg.MaxAttempts)
		if job.Meta == nil {
			job.Meta = traced
		} else if traced != nil {
			meta := rules.DecodeMeta(job.Meta)
			meta.Trace = rules.DecodeMeta(traced).Trace
			job.Meta = meta.Encode()
		}
		err := cmp.Or(specs[i].err, checkKindName(job.Kind), checkQueueName(job.Queue),
			checkSize("payload", job.Payload, q.cfg.MaxPayload), checkLinks(job))
		if err != nil && len(specs) > 1 {
			return nil, fmt.Errorf("queue: nothing was enqueued: job %d of %d: %w", i+1, len(specs), err)
		} else if err != nil {
			return nil, fmt.Errorf("queue: nothing was enqueued: %w", err)
		}
	}
	return jobs, nil
}

func checkSize(what string, data []byte, limit int) error {
	if len(data) > limit {
		return fmt.Errorf("the %s is %w: %d bytes, and the limit is %d; "+
			"store the data elsewhere and pass a reference, or raise Config.MaxPayload", what,
			ErrTooLarge, len(data), limit)
	}
	return nil
}

package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/work"
)

// SetResult sets what the running job stores, as JSON, if this attempt succeeds.
// With [Complete], call it before or inside. A result has the same limit as a payload.
func SetResult[R any](ctx context.Context, result R) error {
	e, err := worker.Running(ctx, "SetResult")
	if err != nil {
		return err
	}
	data, err := encodeBounded(e, "result", result)
	if err != nil {
		return err
	}
	return e.SetResult(data)
}

// encodeBounded returns a value's JSON, unless that is too large.
// Its errors are permanent, since another attempt would make the same value.
func encodeBounded(e *worker.Execution, what string, value any) ([]byte, error) {
	data, err := encode(value)
	err = cmp.Or(err, checkSize(what, data, e.Config().MaxPayload))
	if err != nil {
		return nil, work.Permanent(fmt.Errorf("queue: %w", err))
	}
	return data, nil
}

// Wait blocks until the job has finished, in any process and in any way, and returns it.
// Any number of callers can wait at little cost, since they share one check of the database.
func (q *Queue) Wait(ctx context.Context, id ID) (*Job, error) {
	for {
		if err := q.engine.Wait(ctx, id); err != nil {
			return nil, fmt.Errorf("queue: job %v has not finished: %w", id, err)
		}
		job, err := q.Job(ctx, id)
		if err != nil || job.State.Finished() { // Otherwise someone has just retried it.
			return job, err
		}
	}
}

// UnsuccessfulError is the error of [Await] for a job that ended as Failed, Cancelled or Expired.
type UnsuccessfulError struct{ Job *Job }

func (e *UnsuccessfulError) Error() string {
	return fmt.Sprintf("queue: job %v ended as %v: %s", e.Job.ID, e.Job.State, cmp.Or(e.Job.Reason, e.Job.LastError()))
}

// Await is [Queue.Wait] for a job's result. It gives the zero R if the job succeeded without one,
// and an [*UnsuccessfulError] if it did not succeed.
func Await[R any](ctx context.Context, q *Queue, id ID) (result R, _ error) {
	job, err := q.Wait(ctx, id)
	if err != nil {
		return result, err
	} else if job.State != Succeeded {
		return result, &UnsuccessfulError{job}
	}
	return decodeStored[R]("result", job.Result)
}

// readStored decodes a result or a checkpoint. It gives the zero T if there is none.
func readStored[T any](ctx context.Context, e *engine.Engine, what string, key driver.RecordKey) (value T, _ error) {
	rows, err := e.Read(ctx, e.Store, &driver.Query{Records: []driver.RecordKey{key}})
	if err != nil || len(rows.Records) == 0 {
		return value, failed("read the "+what, err)
	}
	return decodeStored[T](what, rows.Records[0].Data)
}

func decodeStored[T any](what string, data []byte) (value T, _ error) {
	if data == nil {
		return value, nil
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("queue: the %s does not decode into %T: %w", what, value, err)
	}
	return value, nil
}

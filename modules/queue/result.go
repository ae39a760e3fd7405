package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// SetResult sets what the running job stores, as JSON, if this attempt succeeds.
// With [Complete], call it before or inside. A result has the same limit as a payload.
func SetResult[R any](ctx context.Context, result R) error {
	e, err := running(ctx, "SetResult")
	if err != nil {
		return err
	}
	if e.completed.Load() {
		return errors.New("queue: SetResult came after Complete had stored the job; call it before or inside Complete")
	}
	data, err := e.shift.q.encodeBounded("result", result)
	if err == nil {
		e.result.Store(&data)
	}
	return err
}

// encodeBounded marks its errors permanent, since another attempt would make the same value.
func (q *Queue) encodeBounded(what string, value any) ([]byte, error) {
	data, err := encode(value)
	if err = cmp.Or(err, q.checkSize(what, data)); err != nil {
		return nil, work.Permanent(fmt.Errorf("queue: %w", err))
	}
	return data, nil
}

func (e *execution) storedResult() []byte {
	if result := e.result.Load(); result != nil {
		return *result
	}
	return nil
}

// Wait blocks until the job has finished, in any process and in any way, and returns it.
func (q *Queue) Wait(ctx context.Context, id ID) (*Job, error) {
	pause := work.Backoff{Initial: time.Millisecond, Factor: 1.5, Max: 4 * q.store.PollInterval(), NoJitter: true}
	for looks := 1; ; looks++ {
		job, err := q.brief(ctx, id)
		if err == nil && job.State.Finished() {
			job, err = q.Job(ctx, id)
		}
		if err != nil || job.State.Finished() {
			return job, err
		}
		if err := work.Sleep(ctx, pause.Delay(looks)); err != nil {
			return nil, fmt.Errorf("queue: job %v is still %v: %w", id, job.State, err)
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

func readResult[R any](ctx context.Context, q *Queue, id ID) (result R, _ error) {
	data, err := read(ctx, q, "the result of job "+id.String(), func(ctx context.Context, prefix string) ([]byte, error) {
		return q.store.Result(ctx, prefix, id)
	})
	if err != nil {
		return result, err
	}
	return decodeStored[R]("result", data)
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

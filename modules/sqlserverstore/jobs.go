package sqlserverstore

import (
	"cmp"
	"context"
	"database/sql"
	"log/slog"
	"maps"
	"math"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// readJobs reads the two result sets of the template "page".
func readJobs(r *results) map[queue.ID]*queue.Job {
	jobs := map[queue.ID]*queue.Job{}
	var row queue.Job
	var state, created, started, worker, since, entered, deadline, failure number
	var uniqueKey, limitKey, message, payload, stack text
	var fraction sql.NullFloat64
	r.each(func() {
		job := row
		job.Queue, job.State, job.Payload, job.UniqueKey, job.LimitKey = queue.WithoutPrefix(row.Queue), state.state(), payload.bytes(), string(uniqueKey), string(limitKey)
		job.CreatedAt, job.StartedAt, job.Node, job.At, job.Deadline = created.time(), started.time(), queue.WorkerID(worker), since.time(), deadline.time()
		job.EnteredAt, job.Failure = entered.time(), queue.FailureID(failure)
		if fraction.Valid {
			job.Progress = &queue.Progress{Fraction: fraction.Float64, Message: string(message)}
		}
		jobs[job.ID] = &job
	}, (*jobID)(&row.ID), &row.Kind, &row.Queue, &state, &row.Priority, &row.Attempt, &row.MaxAttempts, &row.Crashes, &uniqueKey, &limitKey,
		&created, &started, &worker, &since, &entered, &deadline, &failure, &fraction, &message, &payload)

	r.each(func() {
		if job := jobs[row.ID]; job != nil {
			job.Errors = append(job.Errors, queue.AttemptError{Attempt: row.Attempt, At: since.time(), Text: string(message), Stack: string(stack)})
		}
	}, (*jobID)(&row.ID), &row.Attempt, &since, &message, &stack)
	return jobs
}

// Job implements [queue.Reader].
func (s *Store) Job(ctx context.Context, prefix string, id queue.ID) (job *queue.Job, err error) {
	err = s.read(ctx, call{variant: variant{name: "job"}, prefix: prefix, args: []any{arg("job_text", id.String())}, read: func(r *results) {
		if job = readJobs(r)[id]; job == nil {
			return
		}
		var checkpoint, result, message text
		var follows, total, succeeded, failed, cancelled, attempt, happened, level number
		r.each(nil, &checkpoint, &result, &follows, &total, &succeeded, &failed, &cancelled)
		if job.Checkpoint, job.Result = checkpoint.bytes(), result.bytes(); follows != 0 {
			job.Batch = &queue.Batch{When: queue.Condition(follows), Total: int(total), Succeeded: int(succeeded), Failed: int(failed), Cancelled: int(cancelled)}
		}
		r.each(func() {
			job.Logs = append(job.Logs, queue.LogLine{Attempt: int(attempt), At: happened.time(), Level: slog.Level(level), Text: string(message)})
		}, &attempt, &happened, &level, &message)
		job.Parents = readLinks(r)
		job.Children = readLinks(r)
	}})
	if err == nil && job == nil {
		err = queue.ErrNotFound
	}
	return job, err
}

func readLinks(r *results) (links []queue.Link) {
	var id jobID
	var kind text
	var state, when number
	r.each(func() {
		links = append(links, queue.Link{ID: queue.ID(id), Kind: string(kind), State: state.state(), When: queue.Condition(when)})
	}, &id, &kind, &state, &when)
	return links
}

// Result implements [queue.Reader].
func (s *Store) Result(ctx context.Context, prefix string, id queue.ID) ([]byte, error) {
	var result text
	err := s.read(ctx, call{
		variant: variant{name: "result"}, prefix: prefix, args: []any{arg("job_text", id.String())}, read: func(r *results) { r.each(nil, &result) },
	})
	return result.bytes(), err
}

// listShape picks the parts of the list batch that a query needs.
type listShape struct {
	Lead                         string // What finds the jobs: "id", "key", "streams", or else one of the next three.
	Batch, Node, Failure         bool
	Ascending, Details, ReadOnly bool
}

// bound is one end of a list, exclusive. The ids "" and "z" sort before and after every real one.
type bound struct {
	at int64
	id string
}

func (b bound) compare(other bound) int {
	return cmp.Or(cmp.Compare(b.at, other.at), cmp.Compare(b.id, other.id))
}

func boundsOf(query queue.Query) (low, high bound) {
	low, high = bound{math.MinInt64 + 1, ""}, bound{math.MaxInt64, "z"}
	if !query.Since.IsZero() {
		low.at = query.Since.UnixMicro()
	}
	if !query.Until.IsZero() {
		high.at = query.Until.UnixMicro()
	}
	if query.After != nil {
		if after := (bound{query.After.At.UnixMicro(), query.After.ID.String()}); query.Ascending && after.compare(low) > 0 {
			low = after
		} else if !query.Ascending && after.compare(high) < 0 {
			high = after
		}
	}
	return low, high
}

// List implements [queue.Reader].
func (s *Store) List(ctx context.Context, prefix string, query queue.Query) (listing *queue.Listing, err error) {
	shape := listShape{
		Batch: !query.Batch.IsZero(), Node: query.Node != 0, Failure: query.Failure != 0,
		Ascending: query.Ascending, Details: query.Details, ReadOnly: s.cfg.ReadOnly,
	}
	switch {
	case !query.ID.IsZero():
		shape.Lead = "id"
	case query.UniqueKey != "":
		shape.Lead = "key"
	case !shape.Batch && !shape.Node && !shape.Failure:
		shape.Lead = "streams"
	}
	if query.Queue != "" {
		query.Queue = queue.StoredQueue(prefix, query.Queue)
	}
	low, high := boundsOf(query)
	err = s.read(ctx, call{
		variant: shaped("list", shape), prefix: prefix,
		args: []any{
			arg("limit", query.Limit), arg("states", stateMask(query.States)), arg("queue_text", query.Queue), arg("kind_text", query.Kind),
			arg("job_text", query.ID.String()), arg("key_text", hash(prefix, query.UniqueKey)), arg("batch_text", query.Batch.String()),
			arg("worker", int64(query.Node)), arg("failure", int64(query.Failure)),
			arg("low", low.at), arg("low_text", low.id), arg("high", high.at), arg("high_text", high.id),
		},
		read: func(r *results) {
			jobs := slices.SortedFunc(maps.Values(readJobs(r)), func(a, b *queue.Job) int { return cmp.Or(a.At.Compare(b.At), a.ID.Compare(b.ID)) })
			if !query.Ascending {
				slices.Reverse(jobs)
			}
			listing = &queue.Listing{Jobs: jobs, Now: readNow(r)}
		},
	})
	return listing, err
}

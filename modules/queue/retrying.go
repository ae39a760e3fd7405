package queue

import (
	"cmp"
	"context"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// RetryGroup is the jobs that failed alike at their last attempt, and wait for the next or are running it.
type RetryGroup struct {
	Count    int  `json:"count"`    // In a large outage, more jobs may be retrying than it counts.
	Attempts int  `json:"attempts"` // This is the most failed attempts that any one of the jobs has.
	Latest   *Job `json:"latest"`   // It has only the fields that a list fills.
}

// A group keeps failing once it has this many jobs, or one of them has failed this many attempts.
const manyJobs, manyAttempts = 10, 3

// KeepsFailing reports whether the group is more than the odd hiccup: ten jobs, or three attempts of one.
func (g RetryGroup) KeepsFailing() bool { return g.Count >= manyJobs || g.Attempts >= manyAttempts }

// Retrying shows an outage before it has used up any job's attempts. It groups the unfinished jobs whose last
// attempt failed as [Queue.Failures] would, the largest group first. It finds them by up to 2,000 errors of
// the last day, and among the 200 jobs that are due next.
func (q *Queue) Retrying(ctx context.Context) ([]RetryGroup, error) {
	jobs, err := q.jobsWithErrors(ctx)
	if err != nil {
		return nil, failed("group retries", err)
	}
	jobs = slices.DeleteFunc(jobs, func(job *Job) bool { return !job.isRetrying() })
	slices.SortFunc(jobs, func(a, b *Job) int {
		return cmp.Or(b.lastAttemptError().At.Compare(a.lastAttemptError().At), b.ID.Compare(a.ID))
	})
	groups, places := []RetryGroup{}, map[int64]int{}
	for _, job := range jobs {
		failure := rules.FailureOf(job.Kind, job.LastError())
		if _, known := places[failure]; !known {
			places[failure] = len(groups)
			groups = append(groups, RetryGroup{Latest: job})
		}
		group := &groups[places[failure]]
		group.Count++
		group.Attempts = max(group.Attempts, job.endedAttempts())
	}
	slices.SortStableFunc(groups, func(a, b RetryGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups, nil
}

// jobsWithErrors returns a sample of the unfinished jobs that have had an error.
func (q *Queue) jobsWithErrors(ctx context.Context) ([]*Job, error) {
	const dueNext = 200
	scheduled := engine.Filter{States: []State{Scheduled}}
	next, err := q.engine.List(ctx, q.cfg.Reader, scheduled, engine.Page{Limit: dueNext, Ascending: true})
	if err != nil {
		return nil, err
	}
	ids, err := q.engine.RecentlyRetried(ctx, q.cfg.Reader, next.Now)
	if err != nil {
		return nil, err
	}
	found, _, err := q.engine.Present(ctx, q.cfg.Reader, ids, false)
	if err != nil {
		return nil, err
	}
	for _, row := range next.Jobs {
		found[row.ID] = row
	}
	var rows []*driver.Job
	for _, row := range found {
		if row.Errors > 0 && !row.State.Finished() {
			rows = append(rows, row)
		}
	}
	return describeJobs(ctx, q.engine, q.cfg.Reader, rows, withProgress)
}

func (j *Job) lastAttemptError() AttemptError { return j.Errors[len(j.Errors)-1] }

// endedAttempts leaves out the attempt that is running.
func (j *Job) endedAttempts() int {
	if j.State == Running {
		return j.Attempt - 1
	}
	return j.Attempt
}

// isRetrying reports whether the latest attempt that has ended failed. A job keeps its errors when it snoozes
// and when someone retries it, so having one is not enough.
func (j *Job) isRetrying() bool {
	if len(j.Errors) == 0 {
		return false
	}
	last := j.lastAttemptError()
	switch {
	case rules.IsLostWorker(last.Text) && j.Crashes < rules.SuspectCrashes:
		return false // That is the node's trouble, and not the job's.
	case j.State == Scheduled:
		return !last.At.Before(j.EnteredAt)
	case j.endedAttempts() == 0:
		return false
	}
	return j.State == Running || !last.At.Before(j.StartedAt)
}

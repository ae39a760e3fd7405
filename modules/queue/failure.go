package queue

import (
	"context"
	"errors"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
)

// FailureID names a group of failed jobs: those of one kind whose last errors have the same cause.
// Numbers, ids, mail addresses and quoted values make no difference. Status codes, error numbers and servers do.
type FailureID int64

// FailureGroup is the failed jobs that share a [FailureID].
type FailureGroup struct {
	ID     FailureID `json:"id,string"`
	Count  int       `json:"count"`
	Latest *Job      `json:"latest"` // This job shows the group's kind and error. It has only the fields that a list fills.
}

// Failures returns up to limit groups of failed jobs, the largest first.
// [Filter.Failure] picks the jobs of one.
func (q *Queue) Failures(ctx context.Context, limit int) ([]FailureGroup, error) {
	found, err := q.engine.Failures(ctx, q.cfg.Reader, min(max(limit, 1), MaxPage))
	if err != nil {
		return nil, failed("group failures", err)
	}
	return q.describeGroups(ctx, found)
}

// FailuresFrom is [Queue.Failures] without the first skip groups. It also returns how many groups there are.
func (q *Queue) FailuresFrom(ctx context.Context, skip, limit int) (groups []FailureGroup, total int, _ error) {
	found, total, err := q.engine.FailuresFrom(ctx, q.cfg.Reader, max(skip, 0), min(max(limit, 1), MaxPage))
	if err != nil {
		return nil, 0, failed("group failures", err)
	}
	groups, err = q.describeGroups(ctx, found)
	return groups, total, err
}

func (q *Queue) describeGroups(ctx context.Context, found []engine.FailureGroup) ([]FailureGroup, error) {
	rows := make([]*driver.Job, len(found))
	for i, group := range found {
		rows[i] = group.Latest
	}
	latest, err := describeJobs(ctx, q.engine, q.cfg.Reader, rows, withProgress)
	var groups []FailureGroup
	for i, job := range latest {
		groups = append(groups, FailureGroup{ID: job.Failure, Count: found[i].Count, Latest: job})
	}
	return groups, failed("group failures", err)
}

// failureHook is the job that calls [Config.OnFailed].
const failureHook = Kind[rules.FailureReport](rules.FailureHook)

// callOnFailed gives the hook the job as it failed, even if someone has retried it since.
func (q *Queue) callOnFailed(ctx context.Context, report rules.FailureReport) error {
	job, err := q.Job(ctx, report.Job)
	if errors.Is(err, ErrNotFound) {
		return nil // Someone has dealt with it.
	} else if err != nil {
		return err
	}
	if job.State == Failed && job.ErrorCount == report.Errors || report.Errors == 0 {
		return q.cfg.OnFailed(ctx, job)
	}

	failedAt := worker.Current(ctx).Claim().Row.CreatedAt.UTC()
	earlier := slices.DeleteFunc(job.Errors, func(e AttemptError) bool { return e.Number >= report.Errors })
	last := AttemptError{
		Number: report.Errors, Attempt: report.Last.Attempt, At: failedAt, Text: report.Last.Text, Stack: report.Last.Stack,
	}
	job.Errors, job.ErrorCount = slices.Concat(earlier, []AttemptError{last}), report.Errors
	job.Logs = slices.DeleteFunc(job.Logs, func(line LogLine) bool { return line.At.After(failedAt) })
	job.State, job.At, job.EnteredAt, job.Failure = Failed, failedAt, failedAt, FailureID(report.Failure)
	job.Attempt, job.Crashes, job.Node, job.StartedAt = report.Attempt, report.Crashes, report.Worker, report.StartedAt.UTC()
	job.Result, job.Progress, job.Reason = nil, nil, ""
	return q.cfg.OnFailed(ctx, job)
}

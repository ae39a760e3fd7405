package queue

import (
	"cmp"
	"context"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// RetryGroup is the jobs that failed alike at their last attempt, and wait for the next.
type RetryGroup struct {
	Count    int  `json:"count"`    // There may be more, which are due later.
	Attempts int  `json:"attempts"` // The most that one of them has spent.
	Latest   *Job `json:"latest"`   // As a list gives it.
}

// KeepsFailing reports whether the group is more than the odd hiccup: ten jobs, or three attempts of one.
func (g RetryGroup) KeepsFailing() bool { return g.Count >= 10 || g.Attempts >= 3 }

// retrySample is how many scheduled jobs [Queue.Retrying] looks at.
const retrySample = 200

// Retrying shows an outage before it has used up any job's attempts. It looks at the 200 scheduled jobs
// that are due next, and groups those whose last attempt failed as [Queue.Failures] would, the largest group first.
func (q *Queue) Retrying(ctx context.Context) ([]RetryGroup, error) {
	page, err := q.List(ctx, Filter{States: []State{Scheduled}}, Page{Size: retrySample, OldestFirst: true})
	if err != nil {
		return nil, err
	}
	groups, places := []RetryGroup{}, map[FailureID]int{}
	for _, job := range page.Jobs {
		// A snooze gives its attempt back, and leaves the job's earlier errors.
		if len(job.Errors) == 0 || job.Errors[len(job.Errors)-1].At.Before(job.EnteredAt) {
			continue
		}
		failure := FailureID(rules.FailureOf(job.Kind, job.LastError()))
		if _, known := places[failure]; !known {
			places[failure], groups = len(groups), append(groups, RetryGroup{Latest: job})
		}
		group := &groups[places[failure]]
		group.Count, group.Attempts = group.Count+1, max(group.Attempts, job.Attempt)
		if job.EnteredAt.After(group.Latest.EnteredAt) {
			group.Latest = job
		}
	}
	slices.SortStableFunc(groups, func(a, b RetryGroup) int { return cmp.Compare(b.Count, a.Count) })
	return groups, nil
}

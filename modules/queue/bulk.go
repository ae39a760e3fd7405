package queue

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Narrow returns the filter with only the states that the action applies to, or an error if it has none.
// To guard against accidents, Retry and Delete need a filter that names its states or a failure group.
func (a Action) Narrow(filter Filter) (Filter, error) {
	if filter.Failure != 0 && len(filter.States) == 0 {
		filter.States = []State{Failed}
	}
	if len(filter.States) == 0 && (a == Retry || a == Delete) {
		return filter, fmt.Errorf("queue: to %v jobs in bulk, name their states", a)
	}
	wanted := filter.States
	filter.States = slices.DeleteFunc(a.States(), func(s State) bool { return len(wanted) > 0 && !slices.Contains(wanted, s) })
	if len(filter.States) == 0 {
		return filter, fmt.Errorf("queue: %v: %w: it applies to %v", a, ErrWrongState, a.States())
	}
	return filter, nil
}

// ApplyAll acts on the jobs that match filter and exist when it begins, in small transactions,
// and returns how many it changed, also with an error. See [Action.Narrow] for the filter.
func (q *Queue) ApplyAll(ctx context.Context, action Action, filter Filter) (changed int, err error) {
	return q.ApplyAsOf(ctx, action, filter, time.Time{})
}

// Now returns the time by the clock of the primary database.
func (q *Queue) Now(ctx context.Context) (time.Time, error) {
	return read(ctx, q, "read the clock", func(ctx context.Context, prefix string) (time.Time, error) {
		_, now, err := q.store.History(ctx, prefix, 0)
		return now, err
	})
}

// CountFor is [Queue.Count] for the jobs that the action would change. It reads the primary, since a
// replica may lack some. To ask before acting, take [Queue.Now], count, and then call [Queue.ApplyAsOf].
func (q *Queue) CountFor(ctx context.Context, action Action, filter Filter) (count int, exact bool, err error) {
	if filter, err = action.Narrow(filter); err != nil {
		return 0, false, err
	}
	return q.count(ctx, q.store, filter)
}

// ApplyAsOf is [Queue.ApplyAll] for the jobs that matched at a time by the database's clock. It spares
// those that have been added since, or have changed their state. The exception is a filter that
// names every state of a Cancel or Delete and picks by queue, kind or batch alone: it follows its jobs
// from state to state, and so also takes one that has been retried since.
func (q *Queue) ApplyAsOf(ctx context.Context, action Action, filter Filter, asOf time.Time) (changed int, err error) {
	if filter, err = action.Narrow(filter); err != nil {
		return 0, err
	}
	var began time.Time
	lasting := action.matchLasts(filter)
	spared := func(job *Job) bool {
		return job.CreatedAt.After(began) || !asOf.IsZero() && (job.CreatedAt.After(asOf) || !lasting && job.EnteredAt.After(asOf))
	}
	sweep := func() error {
		return q.scan(ctx, q.store, filter, Page{}, func(jobs []*Job, now time.Time, _ *Cursor) (bool, error) {
			if began.IsZero() {
				began = now
			}
			if jobs = slices.DeleteFunc(jobs, spared); len(jobs) == 0 {
				return true, nil
			}
			refusals, _, err := q.control(ctx, action, filter.States, jobs)
			for _, refusal := range refusals {
				if refusal == nil {
					changed++
				}
			}
			return true, err
		})
	}
	// A job that changes its state during a sweep moves behind it, and takes another.
	for range maxSweeps {
		before := changed
		if err := sweep(); err != nil || !lasting || changed == before {
			return changed, err
		}
	}
	return changed, nil
}

const maxSweeps = 10

// matchLasts reports whether a job goes on matching a narrowed filter until the action, or its own end,
// takes it out for good: as in cancelling every unfinished job of a kind.
func (a Action) matchLasts(filter Filter) bool {
	return (a == Cancel || a == Delete) && len(filter.States) == len(a.States()) &&
		filter.Since.IsZero() && filter.Until.IsZero() && filter.Node == 0 && filter.Failure == 0 && filter.UniqueKey == "" && filter.Text == ""
}

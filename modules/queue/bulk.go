package queue

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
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
		return filter, fmt.Errorf("queue: %v: %w: it applies to jobs that are %s", a, ErrWrongState, nameStates(a.States()))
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
	rows, err := q.engine.Read(ctx, q.engine.Store, &driver.Query{})
	if err != nil {
		return time.Time{}, failed("read the clock", err)
	}
	return rows.Now.UTC(), nil
}

// CountFor is [Queue.Count] for the jobs that the action would change. It reads the primary, since a replica
// may lack some. To ask before acting, take [Queue.Now], count, and then call [Queue.ApplyConfirmed].
func (q *Queue) CountFor(ctx context.Context, action Action, filter Filter) (count int, exact bool, err error) {
	filter, err = action.Narrow(filter)
	if err != nil {
		return 0, false, err
	}
	return q.Primary().Count(ctx, filter)
}

// ApplyAsOf is [Queue.ApplyAll] for the jobs that matched at a time by the database's clock. It spares
// those that have been added, retried or moved to another state since. But a Cancel or Delete that names all
// its states, and picks by queue, kind or batch alone, also takes the jobs that workers have moved on.
func (q *Queue) ApplyAsOf(ctx context.Context, action Action, filter Filter, asOf time.Time) (changed int, err error) {
	changed, _, err = q.ApplyConfirmed(ctx, action, filter, Confirmed{AsOf: asOf, Count: math.MaxInt})
	return changed, err
}

// Confirmed is what someone has agreed to a bulk action on.
type Confirmed struct {
	AsOf  time.Time // This is what [Queue.Now] returned just before the count.
	Count int       // This is the number of jobs that the person was shown.

	// Within, if it is set, ends the call after about that long. After goes on from where such a call has ended.
	Within time.Duration
	After  *Cursor
}

// ApplyConfirmed is [Queue.ApplyAsOf], but never changes more jobs than were confirmed. It takes the oldest first.
// A job whose enqueue was still committing during the count would otherwise be changed without having been counted.
//
// If it runs out of time, next is not nil. To go on, pass that as After, and lower Count by changed.
func (q *Queue) ApplyConfirmed(ctx context.Context, action Action, filter Filter, confirmed Confirmed) (
	changed int, next *Cursor, err error,
) {
	filter, err = action.Narrow(filter)
	if err != nil {
		return 0, nil, err
	}
	b := &bulk{q: q.Primary(), action: action, filter: filter, Confirmed: confirmed, began: time.Now()}
	// A job that changes its state during a sweep can move behind it, and takes another.
	for range maxSweeps {
		before, partial := b.changed, b.After != nil
		err = b.sweep(ctx)
		if err != nil || b.After != nil || !b.followsJobs() || b.changed == before && !partial {
			break
		}
	}
	return b.changed, b.After, err
}

const maxSweeps = 10

// bulk is one call of [Queue.ApplyConfirmed].
type bulk struct {
	q      *Queue
	action Action
	filter Filter
	Confirmed
	began   time.Time
	newest  driver.Time // Jobs that are younger are spared.
	changed int
}

// followsJobs reports whether a job goes on matching until the action, or its own end, takes it out
// for good: as in cancelling every unfinished job of a kind.
func (b *bulk) followsJobs() bool {
	rest := b.filter
	rest.Batch, rest.ID = ID{}, ID{}
	return (b.action == Cancel || b.action == Delete) && len(rest.States) == len(b.action.States()) && rest.ByStream()
}

func (b *bulk) spares(job *driver.Job, links *rules.Links) bool {
	asOf := bound(b.AsOf)
	switch {
	case job.CreatedAt > b.newest:
		return true
	case asOf == 0:
		return false
	case b.followsJobs():
		return job.CreatedAt > asOf || links.RevivedAt > asOf
	}
	return job.CreatedAt > asOf || job.EnteredAt > asOf
}

// sweep goes through the list once, and leaves After set if it ran out of time.
func (b *bulk) sweep(ctx context.Context) error {
	// These are retried in the order of their enqueue. A child's parents, and an ordered job's
	// predecessors, may come later in the list.
	type linked struct {
		job  *driver.Job
		turn rules.Turn
	}
	var last []linked
	err := b.q.scan(ctx, b.filter, Page{OldestFirst: true, After: b.After}, nil, func(found *engine.Listing) (bool, error) {
		b.newest = cmp.Or(b.newest, found.Now)
		var targets []rules.Target
		for _, job := range found.Jobs {
			links, err := rules.DecodeLinks(job)
			switch {
			case err != nil:
				return false, failed("job "+job.ID.String(), err)
			case b.spares(job, links):
			case b.action == Retry && (links.Turn.Order != 0 || !links.Gated && (len(links.Parents) > 0 || links.Batch.When != 0)):
				last = append(last, linked{job, links.Turn})
			default:
				targets = append(targets, b.action.target(job))
			}
		}
		err := b.apply(ctx, targets)
		b.After = cursorAt(found.Next, nil)
		if b.changed >= b.Count {
			b.After = nil
		}
		return b.After != nil && (b.Within == 0 || time.Since(b.began) < b.Within), err
	})
	if err != nil {
		return err
	}
	slices.SortFunc(last, func(a, b linked) int { return cmp.Or(a.turn.Compare(b.turn), a.job.ID.Compare(b.job.ID)) })
	targets := make([]rules.Target, len(last))
	for i, one := range last {
		targets[i] = b.action.target(one.job)
	}
	return b.apply(ctx, targets)
}

func (b *bulk) apply(ctx context.Context, targets []rules.Target) error {
	for len(targets) > 0 && b.changed < b.Count {
		some := min(len(targets), MaxPage, b.Count-b.changed)
		refusals, _, err := b.q.act(ctx, b.action, b.filter.States, targets[:some])
		if err != nil {
			return err
		}
		for _, refusal := range refusals {
			if refusal == nil {
				b.changed++
			}
		}
		targets = targets[some:]
	}
	return nil
}

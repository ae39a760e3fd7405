package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/work"
)

// Ordered makes the jobs of a key, such as ("customer", "acme"), run one at a time, in the order in which they
// were enqueued, whatever their kind, queue and priority. The key is also the job's [LimitKey].
//
// A job keeps its place while it waits for a retry, a due time or a parent. One that ends as Failed holds up
// its key until someone retries, cancels or deletes it, unless it has [SkipIfFailed].
func Ordered(group, key string) Option {
	return func(s *Spec) {
		LimitKey(group, key)(s)
		s.job.Order = cmp.Or(s.job.Order, rules.HoldOnFailure)
	}
}

// SkipIfFailed lets the later jobs of its key go on if this [Ordered] job ends as Failed. Give it after Ordered.
func SkipIfFailed() Option {
	return func(s *Spec) {
		if s.job.Order == 0 {
			s.fail(errors.New("SkipIfFailed is for an ordered job; put Ordered before it"))
		}
		s.job.Order = rules.SkipOnFailure
	}
}

// HoldKey keeps every job of the running job's limit key from starting for a time, on all nodes, as a Retry-After
// header asks. Return its error from the handler: the job then runs again after that time, at no attempt's cost.
// The time is at most 31 days.
func HoldKey(ctx context.Context, span time.Duration) error {
	e, err := worker.Running(ctx, "HoldKey")
	if err != nil {
		return err
	}
	key := e.Claim().Key
	if key == "" {
		return errors.New("queue: HoldKey needs a job that has a LimitKey or is Ordered; for one job alone, return work.Snooze")
	}
	span = min(max(span, 0), longestSpan)
	err = mayWrite(ctx)
	if err == nil {
		err = e.Engine().Update(ctx, func(u *rules.Unit) error {
			u.HoldBack(key, span)
			return nil
		})
	}
	if err != nil {
		return failed("hold back a key", err)
	}
	return work.Snooze(span)
}

// Backlog is the jobs of one limit key that are ready or running.
type Backlog struct {
	Scope     Scope         `json:"scope"`
	Ready     int           `json:"ready"` // It includes those that wait for their turn.
	Running   int           `json:"running"`
	OldestAge time.Duration `json:"oldest_age_ns"` // Its oldest Ready job has been ready for this long.
}

// Backlogs returns each limit key that has jobs ready or running, the largest backlog first.
// It reads kept totals, and no jobs. [Filter.LimitKey] lists the jobs of one.
func (q *Queue) Backlogs(ctx context.Context) ([]Backlog, error) {
	found, err := q.engine.Backlogs(ctx, q.cfg.Reader)
	backlogs := make([]Backlog, 0, len(found))
	for key, one := range found {
		backlogs = append(backlogs, Backlog{
			Scope: Scope(rules.KeyScope(key)), Ready: one.Ready, Running: one.Running, OldestAge: one.OldestAge,
		})
	}
	slices.SortFunc(backlogs, func(a, b Backlog) int {
		return cmp.Or(b.Ready-a.Ready, cmp.Compare(a.Scope.Group, b.Scope.Group), cmp.Compare(a.Scope.Key, b.Scope.Key))
	})
	return backlogs, failed("count the backlogs of keys", err)
}

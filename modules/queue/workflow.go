package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Condition is how a parent or a batch must end for a job to run. The numbers are stored.
type Condition uint8

// The conditions.
const (
	OnSuccess Condition = 1 // It Succeeded; for a batch, all its jobs did.
	OnFailure Condition = 2 // It Failed or Expired; for a batch, at least one of its jobs did.
	OnEnd     Condition = 3 // It finished in any way.
	// AsMember marks the [Link] from a job to its batch.
	AsMember Condition = 4
)

func (c Condition) String() string {
	if c < OnSuccess || c > AsMember {
		return fmt.Sprintf("condition(%d)", uint8(c))
	}
	return [...]string{"success", "failure", "end", "member"}[c-1]
}

// MarshalText implements [encoding.TextMarshaler].
func (c Condition) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Condition) UnmarshalText(text []byte) error {
	for *c = OnSuccess; *c <= AsMember; *c++ {
		if c.String() == string(text) {
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a condition", text)
}

// MetBy reports whether a parent that ended in the given state lets its child run.
func (c Condition) MetBy(state State) bool {
	switch c {
	case OnSuccess:
		return state == Succeeded
	case OnFailure:
		return state == Failed || state == Expired
	}
	return state.Finished()
}

// WaitFor makes the job wait until each parent has ended as the condition says. It can be given
// several times, for up to 1,000 parents, which may have finished already or be in the same call.
//
// If a parent ends otherwise, the job ends as Cancelled with a [Job.Reason]; retrying the parent revives it.
func WaitFor(when Condition, parents ...ID) Option {
	return func(s *Spec) {
		s.fail(checkRange("the Condition", when, OnSuccess, OnEnd))
		if len(s.job.Parents)+len(parents) > maxParents {
			s.fail(fmt.Errorf("a job with more than %d parents is %w; put them in a batch", maxParents, ErrTooLarge))
			return
		}
		for _, id := range parents {
			s.job.Parents = append(s.job.Parents, Parent{ID: id, When: when})
		}
	}
}

// Batch describes a batch by its follow-up job, which waits until every job in the batch has finished,
// and then runs if they meet the condition. The Spec's id is the batch's id.
//
// Enqueue it in one call with its first jobs, which name it with [InBatch]; an empty batch is finished at once.
func (k Kind[T]) Batch(when Condition, payload T, options ...Option) Spec {
	spec := k.Job(payload, options...)
	spec.job.Follows = when
	spec.fail(checkRange("the Condition", when, OnSuccess, OnEnd))
	return spec
}

// InBatch adds the job to a batch. A batch can grow for as long as one of its jobs is unfinished,
// so its own handlers can always add more; after that Enqueue returns [ErrBatchClosed].
func InBatch(batch ID) Option {
	return func(s *Spec) {
		if s.job.Batch = batch; batch.IsZero() {
			s.fail(errors.New("InBatch was given the zero id; pass the ID of a Spec from Kind.Batch"))
		}
	}
}

// Batch is the progress of a batch.
type Batch struct {
	When      Condition `json:"when"`
	Total     int       `json:"total"`
	Succeeded int       `json:"succeeded"`
	Failed    int       `json:"failed"` // Expired jobs included.
	Cancelled int       `json:"cancelled"`
}

// Unfinished returns the number of the batch's jobs that have yet to end.
func (b Batch) Unfinished() int { return b.Total - b.Succeeded - b.Failed - b.Cancelled }

// Met reports whether the batch has finished in the way that its follow-up waits for.
func (b Batch) Met() bool {
	return b.Unfinished() == 0 && (b.When == OnEnd || b.When == OnSuccess && b.Succeeded == b.Total || b.When == OnFailure && b.Failed > 0)
}

// MaxChildLinks is the most children that [Job.Children] lists.
const MaxChildLinks = 100

// Link is the job at the other end of a dependency.
type Link struct {
	ID    ID        `json:"id"`
	Kind  string    `json:"kind"` // Empty once that job has been purged or deleted.
	State State     `json:"state"`
	When  Condition `json:"when"`
}

// Parents returns the jobs that the running job waited for, in the order of their ids.
// [ParentResult] reads their results.
func Parents(ctx context.Context) ([]Link, error) {
	job, err := ownJob(ctx, "Parents")
	if err != nil {
		return nil, err
	}
	return job.Parents, nil
}

// ParentResult decodes the result of a job that the running job waited for, even if that job has
// been purged since. It gives the zero R if the job stored no result.
func ParentResult[R any](ctx context.Context, parent ID) (result R, _ error) {
	e, err := running(ctx, "ParentResult")
	if err != nil {
		return result, err
	}
	return readResult[R](ctx, e.shift.q, parent)
}

func (n *NewJob) linked() bool { return len(n.Parents) > 0 || !n.Batch.IsZero() }

func (n *NewJob) checkLinks() error {
	switch {
	case n.Follows != 0 && n.UniqueKey != "":
		return errors.New("a batch cannot have a unique key; give the key to a job that enqueues the batch")
	case n.Replace && len(n.Parents) > 0:
		return errors.New("a job with Replace or Debounce cannot wait for parents; use Unique")
	case n.OnDuplicate != AllowDuplicate && n.UniqueKey == "":
		return errors.New("OnDuplicate has no effect without a key; add Unique")
	}
	return nil
}

// parentsFirst orders a graph by id, which puts each job after those that it names.
// The returned function puts receipts back in the caller's order.
func parentsFirst(jobs []NewJob) (ordered []NewJob, restore func([]Receipt) []Receipt) {
	linked, sorted := false, true
	for i := range jobs {
		linked = linked || jobs[i].linked()
		sorted = sorted && (i == 0 || jobs[i-1].ID.Compare(jobs[i].ID) <= 0)
	}
	if !linked || sorted {
		return jobs, func(receipts []Receipt) []Receipt { return receipts }
	}
	order := make([]int, len(jobs))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return jobs[a].ID.Compare(jobs[b].ID) })
	for _, i := range order {
		ordered = append(ordered, jobs[i])
	}
	return ordered, func(receipts []Receipt) []Receipt {
		restored := make([]Receipt, len(receipts))
		for at, i := range order {
			restored[i] = receipts[at]
		}
		return restored
	}
}

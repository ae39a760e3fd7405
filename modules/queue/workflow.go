package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
)

// Condition is how a parent or a batch must end for a job to run. Its MetBy method tells whether a state meets it.
type Condition = rules.Condition

// The conditions.
const (
	OnSuccess = rules.OnSuccess // It Succeeded; for a batch, all its jobs did.
	OnFailure = rules.OnFailure // It Failed or Expired; for a batch, at least one of its jobs did.
	OnEnd     = rules.OnEnd     // It finished in any way.
	// AsMember marks the [Link] from a job to its batch.
	AsMember = rules.AsMember
)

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
			s.job.Parents = append(s.job.Parents, rules.Wait{ID: id, When: when})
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
		setOnce(s, "InBatch", &s.job.Batch, batch)
		if batch.IsZero() {
			s.fail(errors.New("InBatch was given the zero id; pass the ID of a Spec from Kind.Batch"))
		}
	}
}

// Batch is the progress of a batch.
type Batch struct {
	When      Condition `json:"when"`
	Total     int       `json:"total"`
	Succeeded int       `json:"succeeded"`
	Failed    int       `json:"failed"` // It includes the expired jobs.
	Cancelled int       `json:"cancelled"`
}

func (b Batch) rule() rules.Batch {
	return rules.Batch{When: b.When, Total: b.Total, Succeeded: b.Succeeded, Failed: b.Failed, Cancelled: b.Cancelled}
}

// Unfinished returns the number of the batch's jobs that have yet to end.
func (b Batch) Unfinished() int { return b.rule().Unfinished() }

// Met reports whether the batch has finished in the way that its follow-up waits for.
func (b Batch) Met() bool { return b.rule().Met() }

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
	e, err := worker.Running(ctx, "Parents")
	if err != nil {
		return nil, err
	}
	job, err := readJob(ctx, e.Engine(), e.Claim().Job)
	if err != nil {
		return nil, err
	}
	return job.Parents, nil
}

// ParentResult decodes the result of a job that the running job waited for, even if that job has
// been purged since. It gives the zero R if the job stored no result.
func ParentResult[R any](ctx context.Context, parent ID) (result R, _ error) {
	e, err := worker.Running(ctx, "ParentResult")
	if err != nil {
		return result, err
	}
	return readStored[R](ctx, e.Engine(), "result", rules.ResultKey(parent))
}

func checkLinks(n *rules.NewJob) error {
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
func parentsFirst(jobs []rules.NewJob) (ordered []rules.NewJob, restore func([]rules.Receipt) []Receipt) {
	order := make([]int, len(jobs))
	linked := false
	for i := range jobs {
		order[i] = i
		linked = linked || jobs[i].Linked()
	}
	byID := func(a, b int) int { return jobs[a].ID.Compare(jobs[b].ID) }
	ordered = jobs
	if linked && !slices.IsSortedFunc(order, byID) {
		slices.SortStableFunc(order, byID)
		ordered = make([]rules.NewJob, len(jobs))
		for at, i := range order {
			ordered[at] = jobs[i]
		}
	}
	return ordered, func(receipts []rules.Receipt) []Receipt {
		restored := make([]Receipt, len(receipts))
		for at, i := range order {
			restored[i] = Receipt(receipts[at])
		}
		return restored
	}
}

package operate

import (
	"context"
	"errors"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Root is a job at which the trouble of a workflow begins.
type Root struct {
	ID    queue.ID    `json:"id"`
	Kind  string      `json:"kind,omitempty"`  // It is empty if the job has been deleted or purged.
	State queue.State `json:"state,omitempty"` // For a job that is no longer stored, this is how it had ended.
	Sort  string      `json:"sort"`            // It is one of the constants below.
	// OfBatch means that Sort is about the jobs in a batch, and that the Root is their follow-up.
	OfBatch bool `json:"of_batch,omitempty"`
}

// These are the sorts of [Root].
const (
	RootRetry      = "retry"      // It did not succeed, and can be retried.
	RootKeyTaken   = "key-taken"  // It did not succeed, and cannot be retried while another job holds its unique key.
	RootGone       = "gone"       // It did not succeed, and is no longer stored.
	RootNoFailure  = "no-failure" // A job waited for its failure, which never came.
	RootUnfinished = "unfinished" // It has yet to finish, and waits for no other job.
)

// Diagnosis says why a job was cancelled for the sake of others, or what it still waits for, at any distance.
type Diagnosis struct {
	Roots []Root `json:"roots"`
	// Path has the jobs that lead from the job to its roots, and those roots.
	Path []queue.ID `json:"-"`
	// ByHand means that a job on the way was also cancelled on request. No other job's retry revives that one.
	ByHand bool `json:"by_hand,omitempty"`
	// Partial means that there were too many jobs to follow, so there may be more roots.
	Partial bool `json:"partial,omitempty"`
}

// Mendable reports whether retrying every root lets the job run.
func (d *Diagnosis) Mendable() bool {
	return len(d.Roots) > 0 && !slices.ContainsFunc(d.Roots, func(root Root) bool { return root.Sort != RootRetry })
}

// These are the most roots that one diagnosis names, and the most jobs that it reads.
const mostRoots, mostVisits = 10, 200

// Diagnose follows the parents and the batch of a job up to the jobs at which its trouble begins.
// It returns nil if no other job is in this one's way. The job must come from [queue.Queue.Job].
func Diagnose(ctx context.Context, q *queue.Queue, job *queue.Job) (*Diagnosis, error) {
	w := &rootWalk{queue: q.Primary(), seen: map[queue.ID]bool{job.ID: true}, waiting: job.State == queue.Waiting}
	if !w.waiting && job.State != queue.Cancelled {
		return nil, nil
	}
	if err := w.visit(ctx, job); err != nil {
		return nil, err
	}
	isItself := len(w.Roots) == 1 && w.Roots[0].ID == job.ID && !w.Roots[0].OfBatch
	if isItself || len(w.Roots) == 0 && !w.Partial {
		return nil, nil
	}
	return &w.Diagnosis, nil
}

// rootWalk is one call of [Diagnose].
type rootWalk struct {
	Diagnosis
	queue   *queue.Queue
	seen    map[queue.ID]bool
	waiting bool // It looks for unfinished jobs, and not for those that ended the wrong way.
}

func (w *rootWalk) addRoot(job *queue.Job, sort string) {
	w.Roots = append(w.Roots, Root{ID: job.ID, Kind: job.Kind, State: job.State, Sort: sort})
}

func (w *rootWalk) addBatchRoot(followUp *queue.Job, sort string) {
	w.Roots = append(w.Roots, Root{ID: followUp.ID, Kind: followUp.Kind, State: followUp.State, Sort: sort, OfBatch: true})
}

func (w *rootWalk) visit(ctx context.Context, job *queue.Job) error {
	w.Path = append(w.Path, job.ID)
	if w.waiting {
		return w.visitUnfinished(ctx, job)
	}
	refusal := Check(ctx, w.queue, queue.Retry, job.ID)
	_, keyTaken := errors.AsType[*queue.DuplicateError](refusal)
	switch {
	case refusal == nil:
		w.addRoot(job, RootRetry)
	case keyTaken:
		w.addRoot(job, RootKeyTaken)
	case errors.Is(refusal, queue.ErrWrongState):
		w.ByHand = w.ByHand || job.Reason == rules.CancelledOnRequest
		return w.visitObstacles(ctx, job)
	case !errors.Is(refusal, queue.ErrNotFound):
		return refusal
	}
	return nil
}

func (w *rootWalk) visitUnfinished(ctx context.Context, job *queue.Job) error {
	if job.State != queue.Waiting {
		w.addRoot(job, RootUnfinished)
		return nil
	}
	var above []queue.ID
	for _, parent := range job.Parents {
		if !parent.State.Finished() {
			above = append(above, parent.ID)
		}
	}
	members, err := w.members(ctx, job, queue.Cancel.States()...)
	if err != nil {
		return err
	}
	return w.visitEach(ctx, append(above, members...))
}

// visitObstacles goes on to the parents and members whose ends keep a job from being retried.
func (w *rootWalk) visitObstacles(ctx context.Context, job *queue.Job) error {
	var above []queue.ID
	for _, parent := range job.Parents {
		link := &queue.Job{ID: parent.ID, Kind: parent.Kind, State: parent.State}
		switch {
		case !parent.State.Finished() || parent.When.MetBy(parent.State):
		case len(w.Roots) >= mostRoots:
			w.Partial = true
		case parent.When == queue.OnFailure:
			w.addRoot(link, RootNoFailure)
		case parent.Kind == "":
			w.addRoot(link, RootGone)
		default:
			above = append(above, parent.ID)
		}
	}
	switch batch := job.Batch; {
	case batch == nil || batch.Unfinished() > 0 || batch.Met():
	case batch.When == queue.OnFailure:
		w.addBatchRoot(job, RootNoFailure)
	default:
		wrongEnds := []queue.State{queue.Failed, queue.Expired, queue.Cancelled}
		stored, exact, countErr := w.queue.Count(ctx, queue.Filter{Batch: job.ID, States: wrongEnds})
		members, err := w.members(ctx, job, wrongEnds...)
		if err := errors.Join(countErr, err); err != nil {
			return err
		}
		if exact && stored < batch.Failed+batch.Cancelled {
			w.addBatchRoot(job, RootGone)
		}
		above = append(above, members...)
	}
	return w.visitEach(ctx, above)
}

// members returns the first jobs of a follow-up's batch that are in the given states.
func (w *rootWalk) members(ctx context.Context, job *queue.Job, states ...queue.State) (ids []queue.ID, _ error) {
	if job.Batch == nil {
		return nil, nil
	}
	page, err := w.queue.List(ctx, queue.Filter{Batch: job.ID, States: states}, queue.Page{Size: mostRoots, OldestFirst: true})
	if err != nil {
		return nil, err
	}
	w.Partial = w.Partial || page.Next != nil
	for _, member := range page.Jobs {
		ids = append(ids, member.ID)
	}
	return ids, nil
}

func (w *rootWalk) visitEach(ctx context.Context, ids []queue.ID) error {
	for _, id := range ids {
		if w.seen[id] {
			continue
		}
		if len(w.Roots) >= mostRoots || len(w.seen) >= mostVisits {
			w.Partial = true
			return nil
		}
		w.seen[id] = true
		job, err := jobOrNil(ctx, w.queue, id)
		if job != nil {
			err = w.visit(ctx, job)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// jobOrNil is [queue.Queue.Job] for a job that may have been deleted a moment ago.
func jobOrNil(ctx context.Context, q *queue.Queue, id queue.ID) (*queue.Job, error) {
	job, err := q.Job(ctx, id)
	if errors.Is(err, queue.ErrNotFound) {
		return nil, nil
	}
	return job, err
}

package dashboard

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// dependantsTime is how long a preview follows links between jobs.
const dependantsTime = 3 * time.Second

// dependants counts, by kind, the other jobs that are lost with the targets of a cancel or a delete.
type dependants struct {
	Cancelled map[string]int `json:"cancelled"` // They wait for an end that can no longer come.
	Stranded  map[string]int `json:"stranded"`  // They were cancelled for a target's sake, and no retry can revive them.
	Partial   bool           `json:"partial"`   // There were too many links to follow, so there may be more.
}

// linkWalk finds dependants. The queue has no call for that, so it reads one job at a time, until its deadline.
type linkWalk struct {
	dependants
	queue    *queue.Queue
	isTarget func(context.Context, queue.ID) (bool, error)
	deadline time.Time

	pending     []*queue.Job      // Lost jobs whose children are yet to be read.
	lost        map[queue.ID]bool // Targets and dependants.
	lostMembers map[queue.ID]int  // By batch.
}

// newLinkWalk returns nil if the action harms no other job.
func (h *Handler) newLinkWalk(action queue.Action) *linkWalk {
	if action != queue.Cancel && action != queue.Delete {
		return nil
	}
	return &linkWalk{
		dependants: dependants{Cancelled: map[string]int{}, Stranded: map[string]int{}},
		queue:      h.queue, deadline: time.Now().Add(dependantsTime),
		lost: map[queue.ID]bool{}, lostMembers: map[queue.ID]int{},
	}
}

// dependantsOf starts from the targets, which must be few.
func (h *Handler) dependantsOf(ctx context.Context, action queue.Action, targets []queue.ID) (*dependants, error) {
	w := h.newLinkWalk(action)
	if w == nil {
		return nil, nil
	}
	w.isTarget = func(_ context.Context, id queue.ID) (bool, error) { return slices.Contains(targets, id), nil }
	for _, id := range targets {
		if err := w.startAt(ctx, id); err != nil {
			return nil, err
		}
	}
	return w.run(ctx)
}

// dependantsOfMany starts from the waiting and cancelled jobs, and looks for targets among their parents.
// So a million targets cost nothing while few jobs depend on anything.
func (h *Handler) dependantsOfMany(ctx context.Context, action queue.Action, targets queue.Filter) (*dependants, error) {
	w := h.newLinkWalk(action)
	if w == nil {
		return nil, nil
	}
	w.isTarget = func(ctx context.Context, id queue.ID) (bool, error) {
		one := targets
		one.ID = id
		page, err := h.queue.List(ctx, one, queue.Page{Size: 1})
		return err == nil && len(page.Jobs) > 0, err
	}
	var candidates queue.Filter
	for _, state := range targets.States {
		harmed, harms := harmedState(state)
		if harms && !slices.Contains(candidates.States, harmed) {
			candidates.States = append(candidates.States, harmed)
		}
	}
	if len(candidates.States) == 0 {
		return &w.dependants, nil
	}
	page, err := h.queue.List(ctx, candidates, queue.Page{Size: queue.MaxPage})
	if err != nil {
		return nil, err
	}
	w.Partial = page.Next != nil
	for _, candidate := range page.Jobs {
		if err := w.startAbove(ctx, candidate.ID, targets); err != nil {
			return nil, err
		}
	}
	return w.run(ctx)
}

// harmedState returns the state of the children that the loss of a job in the given state can harm.
func harmedState(parent queue.State) (_ queue.State, harms bool) {
	if !parent.Finished() {
		return queue.Waiting, true
	}
	return queue.Cancelled, parent != queue.Succeeded
}

// outOfTime reports whether the walk must end, and if so marks its result as partial.
func (w *linkWalk) outOfTime() bool {
	late := time.Now().After(w.deadline)
	w.Partial = w.Partial || late
	return late
}

// read returns nil for a job that is gone, and when time is up.
func (w *linkWalk) read(ctx context.Context, id queue.ID) (*queue.Job, error) {
	if w.outOfTime() {
		return nil, nil
	}
	job, err := w.queue.Job(ctx, id)
	if errors.Is(err, queue.ErrNotFound) {
		return nil, nil
	}
	return job, err
}

// lose notes a job as lost, and keeps only what is needed to follow its links.
func (w *linkWalk) lose(job *queue.Job) {
	w.lost[job.ID] = true
	w.pending = append(w.pending, &queue.Job{State: job.State, Children: job.Children})
}

func (w *linkWalk) startAt(ctx context.Context, target queue.ID) error {
	if w.lost[target] {
		return nil
	}
	job, err := w.read(ctx, target)
	if job != nil {
		w.lose(job)
	}
	return err
}

// startAbove starts at the targets that a job waits, or waited, for.
func (w *linkWalk) startAbove(ctx context.Context, id queue.ID, targets queue.Filter) error {
	job, err := w.read(ctx, id)
	if job == nil {
		return err
	}
	var above []queue.ID
	for _, parent := range job.Parents {
		if w.lost[parent.ID] || !slices.Contains(targets.States, parent.State) || w.outOfTime() {
			continue
		}
		isTarget, err := w.isTarget(ctx, parent.ID)
		if err != nil {
			return err
		}
		if isTarget {
			above = append(above, parent.ID)
		}
	}
	if job.Batch != nil && (targets.Batch.IsZero() || targets.Batch == id) {
		targets.Batch = id
		members, err := w.queue.List(ctx, targets, queue.Page{Size: 1})
		if err != nil {
			return err
		}
		// One member decides a batch that needs all to succeed. Another kind of batch needs a look at each.
		w.Partial = w.Partial || members.CutShort || members.Next != nil && job.Batch.When == queue.OnFailure
		for _, member := range members.Jobs {
			above = append(above, member.ID)
		}
	}
	for _, target := range above {
		if err := w.startAt(ctx, target); err != nil {
			return err
		}
	}
	return nil
}

func (w *linkWalk) run(ctx context.Context) (*dependants, error) {
	for len(w.pending) > 0 {
		parent := w.pending[0]
		w.pending = w.pending[1:]
		state, harms := harmedState(parent.State)
		if !harms {
			continue
		}
		w.Partial = w.Partial || len(parent.Children) >= queue.MaxChildLinks
		for _, link := range parent.Children {
			if link.State != state || w.lost[link.ID] {
				continue
			}
			if err := w.follow(ctx, parent.State, link); err != nil {
				return nil, err
			}
		}
	}
	return &w.dependants, nil
}

// follow counts a child that is lost with its parent, unless it is a target itself.
func (w *linkWalk) follow(ctx context.Context, parent queue.State, link queue.Link) error {
	child, err := w.read(ctx, link.ID)
	if child == nil || !w.isLostWith(parent, link, child) {
		return err
	}
	w.lose(child)
	isTarget, err := w.isTarget(ctx, child.ID)
	switch {
	case err != nil || isTarget:
	case child.State == queue.Waiting:
		w.Cancelled[child.Kind]++
	default:
		w.Stranded[child.Kind]++
	}
	return err
}

func (w *linkWalk) isLostWith(parent queue.State, link queue.Link, child *queue.Job) bool {
	end := parent
	if !end.Finished() {
		end = queue.Cancelled
	}
	if link.When != queue.AsMember || child.Batch == nil {
		return !link.When.MetBy(end)
	}
	if child.Batch.When != queue.OnFailure {
		return child.Batch.When == queue.OnSuccess
	}
	// A follow-up that waits for a failure is lost with the last member that could have failed.
	w.lostMembers[child.ID]++
	return child.Batch.Failed == 0 && w.lostMembers[child.ID] >= child.Batch.Unfinished()
}

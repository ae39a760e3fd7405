package dashboard

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

const (
	maxSteps        = 30      // The most jobs in a picture.
	maxFan          = 8       // The most parents, and children, that are followed from one job.
	maxDrawnMembers = 4       // The most jobs of a batch that are drawn. Only those that have not succeeded are.
	maxGraphRead    = 8 << 20 // The bytes of documents after which no more jobs are read for a picture.
)

// workflow is the jobs that are linked to one job.
type workflow struct {
	Steps   []*step `json:"jobs"`
	Edges   []edge  `json:"edges"`
	Partial bool    `json:"partial,omitempty"`

	Width, Height int `json:"-"`
}

type step struct {
	ID    queue.ID    `json:"id"`
	Kind  string      `json:"kind"` // Empty once it is gone.
	State queue.State `json:"state,omitempty"`

	X, Y int `json:"-"`

	// The step's links, the most telling first. They are nil until its job has been read.
	parents, children []queue.Link
	read              bool
}

type edge struct {
	From queue.ID        `json:"from"`
	To   queue.ID        `json:"to"`
	When queue.Condition `json:"when"`

	Path, Label    string `json:"-"`
	LabelX, LabelY int    `json:"-"`
}

// workflowAround returns nil for a job that stands alone. The jobs in toRoots, which lead to the cause of its trouble,
// get their places first. The nearest other jobs fill what room is left.
func (h *Handler) workflowAround(ctx context.Context, job *queue.Job, toRoots []queue.ID) (*workflow, error) {
	w := &workflow{Steps: []*step{{ID: job.ID, Kind: job.Kind, State: job.State}}}
	if err := h.addLinks(ctx, w.Steps[0], job); err != nil {
		return nil, err
	}
	leadsToRoot := func(link queue.Link) bool { return slices.Contains(toRoots, link.ID) }
	bytesRead := 0
	for _, wanted := range []func(queue.Link) bool{leadsToRoot, func(queue.Link) bool { return true }} {
		for followed := 0; followed < len(w.Steps); { // The list grows meanwhile.
			next := w.Steps[followed]
			size, err := h.readStep(ctx, next, bytesRead <= maxGraphRead)
			if err != nil {
				return nil, err
			}
			bytesRead += size
			w.Partial = w.Partial || !next.read
			w.follow(next, wanted)
			followed++
		}
	}
	if len(w.Steps) == 1 {
		return nil, nil
	}
	w.connect()
	w.layOut()
	return w, nil
}

// readStep gives a step its links, if it lacks them and mayRead is set. It returns the size of what it has read.
func (h *Handler) readStep(ctx context.Context, s *step, mayRead bool) (size int, _ error) {
	if s.read || !mayRead {
		return 0, nil
	}
	job, err := h.queue.Job(ctx, s.ID)
	if errors.Is(err, queue.ErrNotFound) {
		s.read = true
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return len(job.Payload) + len(job.Result) + len(job.Checkpoint), h.addLinks(ctx, s, job)
}

func (h *Handler) addLinks(ctx context.Context, s *step, job *queue.Job) error {
	s.parents, s.children, s.read = slices.Clone(job.Parents), slices.Clone(job.Children), true
	if job.Batch != nil && job.Batch.Succeeded < job.Batch.Total {
		members, err := h.members(ctx, job.ID, maxDrawnMembers, wrongEnds(), queue.Cancel.States())
		if err != nil {
			return err
		}
		for _, member := range members {
			s.parents = append(s.parents, queue.Link{ID: member.ID, Kind: member.Kind, State: member.State, When: queue.AsMember})
		}
	}
	for _, links := range [][]queue.Link{s.parents, s.children} {
		slices.SortStableFunc(links, func(a, b queue.Link) int { return cmp.Compare(interestOf(b), interestOf(a)) })
	}
	return nil
}

// interestOf ranks a linked job by how much it can tell of a workflow's trouble.
func interestOf(link queue.Link) int {
	const succeeded, unfinished, cancelled, failed = 0, 1, 2, 3
	switch link.State {
	case queue.Succeeded:
		return succeeded
	case queue.Cancelled:
		return cancelled
	case queue.Failed, queue.Expired:
		return failed
	}
	return unfinished
}

func (w *workflow) step(id queue.ID) *step {
	if at := slices.IndexFunc(w.Steps, func(s *step) bool { return s.ID == id }); at >= 0 {
		return w.Steps[at]
	}
	return nil
}

// follow adds the wanted jobs that a step is linked to, as far as there is room.
func (w *workflow) follow(from *step, wanted func(queue.Link) bool) {
	for _, links := range [][]queue.Link{from.parents, from.children} {
		drawn := 0
		for _, link := range links {
			if w.step(link.ID) != nil {
				drawn++
			}
		}
		for _, link := range links {
			switch {
			case !wanted(link) || w.step(link.ID) != nil:
			case drawn >= maxFan || len(w.Steps) >= maxSteps:
				w.Partial = true
			default:
				w.Steps = append(w.Steps, &step{ID: link.ID, Kind: link.Kind, State: link.State})
				drawn++
			}
		}
	}
}

// connect adds an edge for each link between two of the steps.
func (w *workflow) connect() {
	add := func(e edge) {
		if w.step(e.From) != nil && w.step(e.To) != nil && !slices.Contains(w.Edges, e) {
			w.Edges = append(w.Edges, e)
		}
	}
	for _, s := range w.Steps {
		for _, parent := range s.parents {
			add(edge{From: parent.ID, To: s.ID, When: parent.When})
		}
		for _, child := range s.children {
			add(edge{From: s.ID, To: child.ID, When: child.When})
		}
	}
}

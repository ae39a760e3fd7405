package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

const (
	maxSteps     = 30      // The most jobs in a picture.
	maxFan       = 8       // The most parents, and children, that are followed from one job.
	maxGraphRead = 8 << 20 // The bytes of documents after which no more jobs are read for a picture.
)

// The picture's grid, in pixels.
const stepWidth, stepHeight, columnGap, rowGap = 176, 52, 84, 16

// workflow is the jobs that are linked to one job, the nearest first.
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

	X, Y   int `json:"-"`
	column int
}

type edge struct {
	From queue.ID        `json:"from"`
	To   queue.ID        `json:"to"`
	When queue.Condition `json:"when"`

	Path, Label    string `json:"-"`
	LabelX, LabelY int    `json:"-"`
}

// workflowAround returns nil for a job that stands alone.
func (h *Handler) workflowAround(ctx context.Context, job *queue.Job) (*workflow, error) {
	if len(job.Parents)+len(job.Children) == 0 {
		return nil, nil
	}
	w := &workflow{Steps: []*step{{ID: job.ID, Kind: job.Kind, State: job.State}}}
	w.follow(job)
	for i, read := 1, 0; i < len(w.Steps); i++ {
		if read > maxGraphRead {
			w.Partial = true
			break
		}
		next, err := h.queue.Job(ctx, w.Steps[i].ID)
		if errors.Is(err, queue.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		read += len(next.Payload) + len(next.Result) + len(next.Checkpoint)
		w.follow(next)
	}
	w.layOut()
	return w, nil
}

func (w *workflow) step(id queue.ID) *step {
	if at := slices.IndexFunc(w.Steps, func(s *step) bool { return s.ID == id }); at >= 0 {
		return w.Steps[at]
	}
	return nil
}

func (w *workflow) follow(job *queue.Job) {
	for side, links := range [][]queue.Link{job.Parents, job.Children} {
		for i, link := range links {
			if w.step(link.ID) == nil {
				if i >= maxFan || len(w.Steps) >= maxSteps {
					w.Partial = true
					continue
				}
				w.Steps = append(w.Steps, &step{ID: link.ID, Kind: link.Kind, State: link.State})
			}
			e := edge{From: link.ID, To: job.ID, When: link.When}
			if side == 1 {
				e.From, e.To = e.To, e.From
			}
			if !slices.Contains(w.Edges, e) {
				w.Edges = append(w.Edges, e)
			}
		}
	}
}

// layOut puts each job one column past its furthest parent, and centres the columns.
func (w *workflow) layOut() {
	slices.SortFunc(w.Steps, func(a, b *step) int { return a.ID.Compare(b.ID) })
	for range w.Steps {
		for _, e := range w.Edges {
			to := w.step(e.To)
			to.column = max(to.column, w.step(e.From).column+1)
		}
	}
	rows := map[int]int{}
	for _, s := range w.Steps {
		s.X, s.Y = s.column*(stepWidth+columnGap), rows[s.column]*(stepHeight+rowGap)
		rows[s.column]++
		w.Width, w.Height = max(w.Width, s.X+stepWidth), max(w.Height, s.Y+stepHeight)
	}
	for _, s := range w.Steps {
		s.Y += (w.Height + rowGap - rows[s.column]*(stepHeight+rowGap)) / 2
	}
	labels := map[queue.Condition]string{queue.OnFailure: "on failure", queue.OnEnd: "on any end", queue.AsMember: "in batch"}
	for i := range w.Edges {
		e := &w.Edges[i]
		from, to := w.step(e.From), w.step(e.To)
		x1, y1, x2, y2 := from.X+stepWidth, from.Y+stepHeight/2, to.X-1, to.Y+stepHeight/2
		e.LabelX, e.LabelY, e.Label = (x1+x2)/2, (y1+y2)/2-6, labels[e.When]
		e.Path = fmt.Sprintf("M%d %dC%d %d %d %d %d %dh8m-5 -4l5 4l-5 4", x1, y1, e.LabelX, y1, e.LabelX, y2, x2-8, y2)
	}
}

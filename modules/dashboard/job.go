package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

const maxShownMembers = 200

type jobView struct {
	*queue.Job
	Workflow  *workflow          `json:"workflow,omitempty"`
	Obstacles []operate.Obstacle `json:"obstacles,omitempty"` // Why it is not starting.
	Diagnosis *operate.Diagnosis `json:"diagnosis,omitempty"` // The jobs at which its trouble begins.

	Timeline  *timeline            `json:"-"`
	Verbs     []verb               `json:"-"` // Only those that will work.
	Editable  bool                 `json:"-"` // It can be retried with another payload.
	KeyHolder queue.ID             `json:"-"` // The job whose hold on the unique key keeps this one from being retried.
	Attempts  []queue.AttemptError `json:"-"` // The latest first.
	Members   []*queue.Job         `json:"-"`
	NodeName  string               `json:"-"`
	Took      time.Duration        `json:"-"`
}

// Holds returns the obstacles that the page has no better words for. It writes a due time and a flow's wait itself.
func (v *jobView) Holds() []operate.Obstacle {
	flowWaits := v.Timeline != nil && len(v.Timeline.WaitsFor) > 0 && v.State != queue.Ready
	if len(v.Obstacles) > 0 && (flowWaits || v.State == queue.Scheduled) {
		return v.Obstacles[1:]
	}
	return v.Obstacles
}

// Roots returns the roots of the job's trouble that are not among its obstacles already.
func (v *jobView) Roots() []operate.Root {
	if v.Diagnosis == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(v.Diagnosis.Roots), func(root operate.Root) bool {
		return slices.ContainsFunc(v.Obstacles, func(obstacle operate.Obstacle) bool { return obstacle.Job == root.ID })
	})
}

func (h *Handler) readJob(ctx context.Context, idText string) (*queue.Job, error) {
	id, err := parseID(idText)
	if err != nil {
		return nil, err
	}
	job, err := h.queue.Job(ctx, id)
	if errors.Is(err, queue.ErrNotFound) {
		text := "There is no job " + id.String() + ". It may have been deleted, or purged after its retention."
		return nil, &problem{http.StatusNotFound, text}
	}
	return job, err
}

func (h *Handler) job(ctx context.Context, query url.Values) (any, error) {
	job, err := h.readJob(ctx, query.Get("id"))
	if err != nil {
		return nil, err
	}
	storedKey := job.LimitKey
	h.redact(job)
	v := &jobView{Job: job, Timeline: timelineOf(job), Attempts: slices.Clone(job.Errors)}
	slices.Reverse(v.Attempts)
	if (job.State == queue.Succeeded || job.State == queue.Failed) && !job.StartedAt.IsZero() {
		v.Took = job.At.Sub(job.StartedAt)
	}
	if err := h.addObstacles(ctx, v, storedKey); err != nil {
		return nil, err
	}
	for _, add := range []func(context.Context, *jobView) error{h.addVerbs, h.addWorkflow, h.addMembers, h.addNodeName} {
		if err := add(ctx, v); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// addObstacles needs the job's limit key as it is stored, which the redacted job may lack.
func (h *Handler) addObstacles(ctx context.Context, v *jobView, storedKey string) (err error) {
	withKey := *v.Job
	withKey.LimitKey = storedKey
	v.Obstacles, err = operate.WhyNotStarting(ctx, h.queue, &withKey)
	for i := range v.Obstacles {
		if scope := &v.Obstacles[i].Scope; scope.Key != "" && v.LimitKey != storedKey {
			scope.Key = redact.Placeholder
		}
	}
	return err
}

// addVerbs offers the actions that the queue would accept now.
func (h *Handler) addVerbs(ctx context.Context, v *jobView) error {
	for _, offered := range verbs() {
		// A flow that waits for a signal or a child would only go back to waiting.
		onlyWaits := v.Timeline != nil && len(v.Timeline.WaitsFor) > 0 && !v.Timeline.Sleeps
		if !slices.Contains(offered.action.States(), v.State) || offered.action == queue.RunNow && onlyWaits {
			continue
		}
		if offered.action == queue.Retry {
			refusal := operate.Check(ctx, h.queue, queue.Retry, v.ID)
			if duplicate, keyTaken := errors.AsType[*queue.DuplicateError](refusal); keyTaken {
				v.KeyHolder = duplicate.Holder
			}
			if refusal != nil && !h.isRefusal(refusal) {
				return refusal
			}
			if refusal != nil {
				continue
			}
			v.Editable = v.State == queue.Failed && len(v.Payload) > 0 && !highlight(v.Payload).Cut
			if v.State == queue.Succeeded {
				offered.Label, offered.Effect = "Run again", "It gets a fresh set of attempts, and loses its result."
			}
		}
		v.Verbs = append(v.Verbs, offered)
	}
	return nil
}

func (h *Handler) addWorkflow(ctx context.Context, v *jobView) (err error) {
	v.Diagnosis, err = operate.Diagnose(ctx, h.queue, v.Job)
	if err != nil {
		return err
	}
	var toRoots []queue.ID
	if v.Diagnosis != nil {
		toRoots = v.Diagnosis.Path
	}
	v.Workflow, err = h.workflowAround(ctx, v.Job, toRoots)
	return err
}

// addMembers chooses the jobs to draw of a batch, and puts them in the order of their ids.
func (h *Handler) addMembers(ctx context.Context, v *jobView) (err error) {
	if v.Batch == nil {
		return nil
	}
	v.Members, err = h.members(ctx, v.ID, maxShownMembers, wrongEnds(), queue.Cancel.States(), []queue.State{queue.Succeeded})
	slices.SortFunc(v.Members, func(a, b *queue.Job) int { return a.ID.Compare(b.ID) })
	return err
}

func wrongEnds() []queue.State { return []queue.State{queue.Failed, queue.Expired, queue.Cancelled} }

// members returns up to limit jobs of a batch. It takes all that it can of one set of states before the next.
func (h *Handler) members(ctx context.Context, batch queue.ID, limit int, sets ...[]queue.State) (members []*queue.Job, _ error) {
	for _, states := range sets {
		if len(members) == limit {
			break
		}
		// The job itself comes from the primary, and its members must agree with its counts.
		page, err := h.queue.Primary().List(ctx, queue.Filter{Batch: batch, States: states},
			queue.Page{Size: limit - len(members), OldestFirst: true})
		if err != nil {
			return nil, err
		}
		members = append(members, page.Jobs...)
	}
	return members, nil
}

func (h *Handler) addNodeName(ctx context.Context, v *jobView) error {
	if v.Node == 0 {
		return nil
	}
	running, runningErr := h.queue.Nodes(ctx)
	lost, lostErr := h.queue.LostNodes(ctx)
	for _, node := range slices.Concat(running, lost) {
		if node.ID == v.Node {
			v.NodeName = node.Name
		}
	}
	return errors.Join(runningErr, lostErr)
}

package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

const (
	maxShownMembers = 200
	maxListedBatch  = 2000 // On SQL Server, listing a batch reads all of it.
)

type jobView struct {
	*queue.Job
	Workflow *workflow `json:"workflow,omitempty"`

	Verbs    []verb               `json:"-"`
	Attempts []queue.AttemptError `json:"-"` // The latest first.
	Members  []*queue.Job         `json:"-"`
	Blocker  *queue.Link          `json:"-"` // The parent for whose sake it was cancelled.
	NodeName string               `json:"-"`
	Took     time.Duration        `json:"-"`
	Hold     string               `json:"-"` // Why a ready job may not be starting.
}

func (h *Handler) job(ctx context.Context, query url.Values) (any, error) {
	id, err := parseID(query.Get("id"))
	if err != nil {
		return nil, err
	}
	job, err := h.queue.Job(ctx, id)
	if errors.Is(err, queue.ErrNotFound) {
		return nil, &problem{http.StatusNotFound, "There is no job " + id.String() + ". It may have been deleted, or purged after its retention."}
	} else if err != nil {
		return nil, err
	}
	h.redact(job)
	v := &jobView{Job: job, Attempts: slices.Clone(job.Errors)}
	slices.Reverse(v.Attempts)
	v.Verbs = slices.DeleteFunc(verbs(), func(v verb) bool { return !slices.Contains(v.action.States(), job.State) })
	if (job.State == queue.Succeeded || job.State == queue.Failed) && !job.StartedAt.IsZero() {
		v.Took = job.At.Sub(job.StartedAt)
	}
	for _, parent := range job.Parents {
		if parent.Kind != "" && strings.Contains(job.Reason, parent.ID.String()) {
			v.Blocker = &parent
		}
	}
	if v.Workflow, err = h.workflowAround(ctx, job); err != nil {
		return nil, err
	}
	if job.Batch != nil && job.Batch.Total <= maxListedBatch {
		if v.Members, err = h.members(ctx, id); err != nil {
			return nil, err
		}
	}
	nodes, err := h.queue.Nodes(ctx)
	if at := slices.IndexFunc(nodes, func(n queue.Node) bool { return n.ID == job.Node }); at >= 0 {
		v.NodeName = nodes[at].Name
	}
	if err == nil && job.State == queue.Ready {
		v.Hold, err = h.hold(ctx, job, nodes)
	}
	return v, err
}

// members returns the jobs to draw of a batch, in the order of their ids. Those that went wrong are the last to be left out.
func (h *Handler) members(ctx context.Context, batch queue.ID) (members []*queue.Job, _ error) {
	for _, states := range [][]queue.State{
		{queue.Failed, queue.Expired, queue.Cancelled},
		{queue.Waiting, queue.Scheduled, queue.Ready, queue.Running, queue.Succeeded},
	} {
		page, err := h.queue.List(ctx, queue.Filter{Batch: batch, States: states}, queue.Page{Size: maxShownMembers})
		if err != nil {
			return nil, err
		}
		members = append(members, page.Jobs...)
	}
	members = members[:min(len(members), maxShownMembers)]
	slices.SortFunc(members, func(a, b *queue.Job) int { return a.ID.Compare(b.ID) })
	return members, nil
}

func (h *Handler) hold(ctx context.Context, job *queue.Job, nodes []queue.Node) (string, error) {
	settings, err := h.queue.Settings(ctx)
	if err != nil {
		return "", err
	}
	if slices.Contains(settings.Paused, job.Queue) {
		return "It cannot start while the queue " + job.Queue + " is paused.", nil
	}
	if job.Held != "" {
		return "It cannot start: " + job.Held + ".", nil
	}
	if !slices.ContainsFunc(nodes, func(n queue.Node) bool {
		return n.Live && slices.Contains(n.Queues, job.Queue) && slices.Contains(n.Kinds, job.Kind)
	}) {
		return "It cannot start: no live worker handles " + job.Kind + " on the queue " + job.Queue + ".", nil
	}
	for _, l := range settings.Limits {
		if l.Scope.Queue == job.Queue || l.Scope.Kind == job.Kind {
			return "It may be waiting on the limit of the " + l.Scope.String() + ": " + describeLimit(l.Limit) + ".", nil
		}
	}
	return "", nil
}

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
	maxShownErrors  = 25
	maxShownMembers = 200
	maxListedBatch  = 2000 // On SQL Server, listing a batch reads all of it.
)

type jobView struct {
	*queue.Job
	Workflow *workflow       `json:"workflow,omitempty"`
	Group    queue.FailureID `json:"failure,string,omitempty"`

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
	var group queue.FailureID
	if job.State == queue.Failed {
		group = job.Failure() // Before its error is edited.
	}
	h.redact(job)
	v := &jobView{Job: job, Group: group, Attempts: slices.Clone(job.Errors[max(len(job.Errors)-maxShownErrors, 0):])}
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
		members, err := h.queue.List(ctx, queue.Filter{Batch: id}, queue.Page{Size: maxShownMembers})
		if err != nil {
			return nil, err
		}
		v.Members = slices.SortedFunc(slices.Values(members.Jobs), func(a, b *queue.Job) int { return a.ID.Compare(b.ID) })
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

func (h *Handler) hold(ctx context.Context, job *queue.Job, nodes []queue.Node) (string, error) {
	settings, err := h.queue.Settings(ctx)
	if err != nil {
		return "", err
	}
	if slices.Contains(settings.Paused, job.Queue) {
		return "It cannot start while the queue " + job.Queue + " is paused.", nil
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

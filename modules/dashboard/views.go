package dashboard

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

type queuesView struct {
	Queues []queue.Status `json:"queues"`
	Kinds  []*kindStatus  `json:"kinds"`
}

func (v queuesView) allCounts() queue.Counts { return operate.TotalCounts(v.Queues) }

type kindStatus struct {
	Name   string       `json:"name"`
	Counts queue.Counts `json:"counts"`
	Limit  queue.Limit  `json:"limit"`
}

func (h *Handler) queues(ctx context.Context, _ url.Values) (any, error) {
	queues, err := h.queue.Queues(ctx)
	streams, err1 := h.queue.Streams(ctx)
	settings, err2 := h.queue.Settings(ctx)
	if err := errors.Join(err, err1, err2); err != nil {
		return nil, err
	}
	kinds := map[string]*kindStatus{}
	for _, stream := range streams {
		if kinds[stream.Kind] == nil {
			kinds[stream.Kind] = &kindStatus{Name: stream.Kind, Counts: queue.Counts{}}
		}
		kinds[stream.Kind].Counts.Add(stream.Counts)
	}
	for _, limit := range settings.Limits {
		if kind := kinds[limit.Scope.Kind]; kind != nil {
			kind.Limit = limit.Limit
		}
	}
	v := queuesView{Queues: queues, Kinds: []*kindStatus{}}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		v.Kinds = append(v.Kinds, kinds[name])
	}
	return v, nil
}

type recurringView struct {
	Recurring []schedule `json:"recurring"`
}

type schedule struct {
	queue.Recurring
	LastState queue.State `json:"last_state,omitempty"`
}

// maxLastRuns is how many recurring jobs get the state of their last run, at one read each.
const maxLastRuns = 100

func (h *Handler) recurring(ctx context.Context, _ url.Values) (any, error) {
	stored, err := h.queue.Recurring(ctx)
	v := recurringView{make([]schedule, len(stored))}
	for i, r := range stored {
		run := queue.Job{Kind: r.Kind, Queue: r.Queue, Payload: r.Payload}
		h.redact(&run)
		r.Payload = run.Payload
		v.Recurring[i].Recurring = r
		if i >= maxLastRuns || r.LastJob.IsZero() {
			continue
		}
		if last, err := h.queue.Job(ctx, r.LastJob); err == nil {
			v.Recurring[i].LastState = last.State
		} else if !errors.Is(err, queue.ErrNotFound) {
			return nil, err
		}
	}
	return v, err
}

type kindsView struct {
	Kinds []operate.Kind `json:"kinds"`
	Span  string         `json:"span"`

	queues []queue.Status
}

func (v kindsView) allCounts() queue.Counts { return operate.TotalCounts(v.queues) }

// Unserved reports whether a kind has ready jobs on a queue where no live worker handles it.
func (v kindsView) Unserved(kind string) bool {
	return slices.ContainsFunc(v.queues, func(status queue.Status) bool { return slices.Contains(status.Unserved, kind) })
}

func (h *Handler) kinds(ctx context.Context, query url.Values) (any, error) {
	span, err := parseSpan(query)
	if err != nil {
		return nil, err
	}
	kinds, kindsErr := operate.Kinds(ctx, h.queue, span.length())
	queues, queuesErr := h.queue.Queues(ctx)
	return kindsView{orEmpty(kinds), span.name, queues}, errors.Join(kindsErr, queuesErr)
}

type nodesView struct {
	Nodes  []queue.Node `json:"nodes"`
	Lost   []queue.Node `json:"lost,omitempty"`
	Locked bool         `json:"locked,omitempty"` // The database takes no writes, so a node's silence is not its fault.
}

func (h *Handler) nodes(ctx context.Context, _ url.Values) (any, error) {
	nodes, err := h.queue.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	lost, lostErr := h.queue.LostNodes(ctx)
	locked, lockErr := operate.LockedOut(ctx, h.queue, nodes)
	return nodesView{orEmpty(nodes), firstOf(lost, MaxPage), locked}, errors.Join(lostErr, lockErr)
}

func (h *Handler) settings(ctx context.Context, _ url.Values) (any, error) {
	settings, err := h.queue.Settings(ctx)
	if err != nil {
		return nil, err
	}
	hideSecret := func(scope *queue.Scope) {
		if h.cfg.Telemetry.Secrets.Mask(scope.Key) != scope.Key {
			scope.Key = redact.Placeholder
		}
	}
	for i := range settings.Limits {
		hideSecret(&settings.Limits[i].Scope)
	}
	for i := range settings.Scopes {
		hideSecret(&settings.Scopes[i].Scope)
	}
	return settings, nil
}

func firstOf[T any](list []T, most int) []T { return list[:min(len(list), most)] }

// orEmpty keeps null out of the API's lists.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

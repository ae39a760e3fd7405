package dashboard

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// verb is an action on jobs, as the API names it and as a page words it.
type verb struct {
	action              queue.Action
	Name, Label, Effect string
}

func verbs() []verb {
	return []verb{
		{queue.Retry, "retry", "Retry", "A retried job runs again with a fresh set of attempts, and revives the jobs that were cancelled for its sake."},
		{queue.RunNow, "run", "Run now", "A scheduled job becomes ready without waiting for its time."},
		{queue.Cancel, "cancel", "Cancel", "A running handler is told to stop, and jobs that wait for a cancelled job's success are cancelled too."},
		{queue.Delete, "delete", "Delete", "A deleted job loses its payload, errors and log. This cannot be undone."},
	}
}

// States returns the names of the states that the verb applies to.
func (v verb) States() (names []string) {
	for _, state := range v.action.States() {
		names = append(names, state.String())
	}
	return names
}

func parseVerb(name string) (verb, error) {
	for _, v := range verbs() {
		if v.Name == name {
			return v, nil
		}
	}
	return verb{}, invalid("%.40q is not an action. Use retry, run, cancel or delete.", name)
}

type jobsView struct {
	*queue.JobPage

	Filter        queue.Filter        `json:"-"`
	OldestFirst   bool                `json:"-"`
	Queues, Kinds []string            `json:"-"`
	Counts        queue.Counts        `json:"-"` // Nil unless the kept totals can tell.
	Group         *queue.FailureGroup `json:"-"`
	Excerpts      map[queue.ID]string `json:"-"` // Where a search found its text in a payload.
	Verbs, Bulk   []verb              `json:"-"` // For chosen jobs, and for all that match.
}

func (h *Handler) jobs(ctx context.Context, query url.Values) (any, error) {
	filter, err1 := h.parseFilter(query, "size", "after", "order")
	page, err2 := parsePage(query)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	end, err := h.beginSearch(filter)
	if err != nil {
		return nil, err
	}
	defer end()
	v := &jobsView{Filter: filter, OldestFirst: page.OldestFirst, Excerpts: map[queue.ID]string{}, Verbs: verbs()}
	if v.JobPage, err = h.queue.List(ctx, filter, page); err != nil {
		return nil, err
	}
	for _, job := range v.Jobs {
		h.redact(job)
		if filter.Text != "" {
			v.Excerpts[job.ID] = excerpt(string(job.Payload), filter.Text)
		}
		job.Payload, job.Errors = nil, job.Errors[max(len(job.Errors)-1, 0):]
	}
	for _, verb := range v.Verbs {
		if _, err := verb.action.Narrow(filter); err == nil && (len(filter.States) > 0 || filter.Failure != 0) {
			v.Bulk = append(v.Bulk, verb)
		}
	}
	if v.Group, err = h.failureGroup(ctx, filter.Failure); err != nil {
		return nil, err
	}
	return v, h.addChoices(ctx, v)
}

// addChoices fills in what the filter's controls offer.
func (h *Handler) addChoices(ctx context.Context, v *jobsView) error {
	streams, err := h.queue.Streams(ctx)
	f := v.Filter
	if byStreamAlone(f) && f.Failure == 0 {
		v.Counts = queue.Counts{}
	}
	v.Queues, v.Kinds = []string{"", f.Queue}, []string{"", f.Kind}
	for _, stream := range streams {
		v.Queues, v.Kinds = append(v.Queues, stream.Queue), append(v.Kinds, stream.Kind)
		if v.Counts != nil && (&queue.Filter{Queue: f.Queue, Kind: f.Kind}).Admits(stream.Queue, stream.Kind, 0) {
			addCounts(v.Counts, stream.Counts)
		}
	}
	slices.Sort(v.Queues)
	slices.Sort(v.Kinds)
	v.Queues, v.Kinds = slices.Compact(v.Queues)[1:], slices.Compact(v.Kinds)[1:]
	return err
}

// byStreamAlone reports whether the filter names nothing but states, a queue, a kind and a failure group.
func byStreamAlone(f queue.Filter) bool {
	return f.Since.IsZero() && f.Until.IsZero() && f.Batch.IsZero() && f.Node == 0 && f.Text == ""
}

func addCounts(sum, more queue.Counts) {
	for state, jobs := range more {
		sum[state] += jobs
	}
}

// excerpt returns the part of a payload around text, or "".
func excerpt(payload, text string) string {
	at := strings.Index(strings.ToLower(payload), strings.ToLower(text))
	if at < 0 {
		return ""
	}
	start := min(max(at-30, 0), len(payload))
	shown := redact.Cut(strings.ToValidUTF8(payload[start:min(start+200, len(payload))], ""), 140)
	if start > 0 {
		return "…" + shown
	}
	return shown
}

type failuresView struct {
	Groups []queue.FailureGroup `json:"groups"`
}

func (h *Handler) failures(ctx context.Context, _ url.Values) (any, error) {
	groups, err := h.failureGroups(ctx, MaxPage)
	return failuresView{groups}, err
}

func (h *Handler) failureGroups(ctx context.Context, limit int) ([]queue.FailureGroup, error) {
	groups, err := h.queue.Failures(ctx, limit)
	for _, group := range groups {
		h.redact(group.Latest)
	}
	return orEmpty(groups), err
}

// failureGroup returns nil unless the group is among the largest.
func (h *Handler) failureGroup(ctx context.Context, id queue.FailureID) (*queue.FailureGroup, error) {
	if id == 0 {
		return nil, nil
	}
	groups, err := h.failureGroups(ctx, MaxPage)
	if at := slices.IndexFunc(groups, func(g queue.FailureGroup) bool { return g.ID == id }); at >= 0 {
		return &groups[at], nil
	}
	return nil, err
}

// orEmpty keeps null out of the API's lists.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

package dashboard

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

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
	Verbs         []verb              `json:"-"` // For chosen jobs,
	Bulk          []offer             `json:"-"` // and for all that match.

	all   queue.Counts
	query url.Values // See pinSearch.
}

func (v *jobsView) allCounts() queue.Counts { return v.all }

// Sought returns what the search box shows.
func (v *jobsView) Sought() string {
	if !v.Filter.ID.IsZero() {
		return v.Filter.ID.String()
	}
	return cmp.Or(v.Filter.Text, v.Filter.UniqueKey)
}

// offer is a button that acts on every page of a list.
type offer struct {
	verb
	Button, Filter string
}

// SoughtAs returns the parameter that the search was taken to mean, or "" if there is no search.
func (v *jobsView) SoughtAs() string {
	for _, name := range []string{"id", "text", "key"} {
		if v.query.Has(name) {
			return name
		}
	}
	return ""
}

// pinSearch returns query with what q was taken to mean in place of q. The page's address, links and buttons
// all use it. Otherwise a search for a key would turn into one for text as soon as that job was deleted.
func pinSearch(query url.Values, filter queue.Filter) url.Values {
	id := ""
	if !filter.ID.IsZero() {
		id = filter.ID.String()
	}
	return setPairs(maps.Clone(query), []any{"q", "", "id", id, "key", filter.UniqueKey, "text", filter.Text})
}

// offers returns the buttons for a list whose search is pinned.
func offers(filter queue.Filter, query url.Values) (offers []offer) {
	query = fromFirstPage(query, []any{"size", "", "order", ""})
	for _, v := range verbs() {
		_, err := v.action.Narrow(filter)
		switch named := len(filter.States) > 0 || filter.Failure != 0; {
		case err != nil:
		case named && v.action == queue.RunNow:
			offers = append(offers, offer{v, "Run all now", query.Encode()})
		case named:
			offers = append(offers, offer{v, v.Label + " all", query.Encode()})
		case v.action == queue.Cancel && len(query) > 0:
			offers = append(offers, offer{v, "Cancel all unfinished", fromFirstPage(query, []any{"state", strings.Join(v.States(), ",")}).Encode()})
		}
	}
	return offers
}

// search narrows filter by the parameter q, which stands for one of id, key and text.
func (h *Handler) search(ctx context.Context, filter queue.Filter, typed string) (queue.Filter, error) {
	if typed == "" {
		return filter, nil
	}
	if !filter.ID.IsZero() || filter.UniqueKey != "" || filter.Text != "" {
		return filter, invalid("Give either q, or id, key and text.")
	}
	return h.queue.Search(ctx, filter, typed)
}

func (h *Handler) jobs(ctx context.Context, query url.Values) (any, error) {
	filter, err1 := h.parseFilter(query, time.Now(), "q", "size", "after", "order")
	page, err2 := parsePage(query)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	filter, err := h.search(ctx, filter, query.Get("q"))
	if err != nil {
		return nil, err
	}
	end, err := h.beginSearch(filter)
	if err != nil {
		return nil, err
	}
	defer end()
	query = pinSearch(query, filter)
	v := &jobsView{
		Filter: filter, OldestFirst: page.OldestFirst, Excerpts: map[queue.ID]string{},
		Verbs: verbs(), Bulk: offers(filter, query), query: query,
	}
	page.Details = h.cfg.Redact != nil // The hook may decide by the payload.
	if v.JobPage, err = h.queue.List(ctx, filter, page); err != nil {
		return nil, err
	}
	for _, job := range v.Jobs {
		h.redact(job)
		if filter.Text != "" {
			v.Excerpts[job.ID] = excerpt(string(job.Payload), filter.Text)
		}
		abridge(job)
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
	if f.ByStream() {
		v.Counts = queue.Counts{}
	}
	v.Queues, v.Kinds, v.all = []string{"", f.Queue}, []string{"", f.Kind}, queue.Counts{}
	for _, stream := range streams {
		v.all.Add(stream.Counts)
		v.Queues, v.Kinds = append(v.Queues, stream.Queue), append(v.Kinds, stream.Kind)
		if v.Counts != nil && (&queue.Filter{Queue: f.Queue, Kind: f.Kind}).Admits(stream.Queue, stream.Kind, 0) {
			v.Counts.Add(stream.Counts)
		}
	}
	slices.Sort(v.Queues)
	slices.Sort(v.Kinds)
	v.Queues, v.Kinds = slices.Compact(v.Queues)[1:], slices.Compact(v.Kinds)[1:]
	return err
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

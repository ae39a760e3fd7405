package dashboard

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

type jobsView struct {
	*queue.JobPage

	Filter        queue.Filter        `json:"-"`
	OldestFirst   bool                `json:"-"`
	Behind        bool                `json:"-"` // The replica has no job that matches, but the primary has.
	Queues, Kinds []string            `json:"-"`
	Counts        queue.Counts        `json:"-"` // Nil unless the kept totals can tell.
	Group         *failureGroup       `json:"-"`
	Excerpts      map[queue.ID]string `json:"-"` // Where a search found its text in a payload.
	Verbs         []verb              `json:"-"` // The actions on chosen jobs.
	Bulk          []offer             `json:"-"` // The actions on all jobs that match.

	all   queue.Counts
	query url.Values // See pinSearch.
}

func (v *jobsView) allCounts() queue.Counts { return v.all }

// Sought returns what the search box shows.
func (v *jobsView) Sought() string { return v.query.Get(v.SoughtAs()) }

// IsRange reports whether the list's times are other than a choice such as "Last hour".
func (v *jobsView) IsRange() bool {
	since, until := v.query.Get("since"), v.query.Get("until")
	isChoice := slices.Contains([]string{"15m", "1h", "24h", "7d"}, since) && until == justAhead
	return !isChoice && since+until != ""
}

// offer is a button that acts on every page of a list.
type offer struct {
	verb
	Button, Filter string
}

// SoughtAs returns the parameter that the search was taken to mean, or "" if there is no search.
func (v *jobsView) SoughtAs() string {
	for _, name := range []string{"id", "id_part", "text", "key", "limit_key"} {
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
	return setPairs(maps.Clone(query), []any{
		"q", "", "id", id, "id_part", filter.IDPart, "key", filter.UniqueKey, "limit_key", filter.LimitKey, "text", filter.Text,
	})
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
			unfinished := fromFirstPage(query, []any{"state", strings.Join(v.States(), ",")})
			offers = append(offers, offer{v, "Cancel all unfinished", unfinished.Encode()})
		}
	}
	return offers
}

// search narrows filter by the parameter q, which stands for an id, a part of one, a key or text.
func (h *Handler) search(ctx context.Context, filter queue.Filter, typed string) (queue.Filter, error) {
	if typed == "" {
		return filter, nil
	}
	if !filter.ID.IsZero() || filter.UniqueKey != "" || filter.Text != "" {
		return filter, invalid("Give either q, or id, key and text.")
	}
	return h.queue.Primary().Search(ctx, filter, typed)
}

// addList reads the view's page. Jobs that are asked for by name come from the primary, since they may be brand new.
func (h *Handler) addList(ctx context.Context, v *jobsView, page queue.Page) (err error) {
	source := h.queue
	if !v.Filter.ID.IsZero() || v.Filter.IDPart != "" || v.Filter.UniqueKey != "" {
		source = h.queue.Primary()
	}
	page.Details = h.cfg.Redact != nil // The hook may decide by the payload.
	v.JobPage, err = source.List(ctx, v.Filter, page)
	if err != nil || len(v.Jobs) > 0 || v.CutShort || page.After != nil || !operate.HasReplica(source) {
		return err
	}
	current, err := h.queue.Primary().List(ctx, v.Filter, queue.Page{Size: 1})
	v.Behind = err == nil && len(current.Jobs) > 0
	return err
}

func (h *Handler) jobs(ctx context.Context, query url.Values) (any, error) {
	now, err := h.clockFor(ctx, query)
	if err != nil {
		return nil, err
	}
	filter, err1 := h.parseFilter(query, now, "q", "size", "after", "order")
	page, err2 := parsePage(query)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	filter, err = h.search(ctx, filter, query.Get("q"))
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
	if err := h.addList(ctx, v, page); err != nil {
		return nil, err
	}
	for _, job := range v.Jobs {
		h.redact(job)
		if filter.Text != "" {
			v.Excerpts[job.ID] = excerpt(string(job.Payload), filter.Text)
		}
		abridge(job)
	}
	v.Group, err = h.groupByID(ctx, filter.Failure)
	if err != nil {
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
	const before, read, longest = 30, 200, 140
	start := min(max(at-before, 0), len(payload))
	shown := redact.Cut(strings.ToValidUTF8(payload[start:min(start+read, len(payload))], ""), longest)
	if start > 0 {
		return "…" + shown
	}
	return shown
}

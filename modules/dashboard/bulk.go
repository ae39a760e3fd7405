package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// tally is how many jobs match, or what a bulk action would change.
type tally struct {
	Count int       `json:"count"`
	Exact bool      `json:"exact"` // If not, there are at least that many.
	AsOf  time.Time `json:"as_of,omitzero"`
}

func (h *Handler) count(ctx context.Context, query url.Values) (any, error) {
	if query.Has("action") {
		return h.countForAction(ctx, query)
	}
	now, err := h.clockFor(ctx, query)
	if err != nil {
		return nil, err
	}
	filter, err := h.parseFilter(query, now)
	if err != nil {
		return nil, err
	}
	end, err := h.beginSearch(filter)
	if err != nil {
		return nil, err
	}
	defer end()
	count, exact, err := h.queue.Count(ctx, filter)
	return tally{Count: count, Exact: exact}, err
}

func (h *Handler) countForAction(ctx context.Context, query url.Values) (any, error) {
	// The time comes first, so that each job that the action will change is among those counted.
	asOf, err := h.queue.Now(ctx)
	if err != nil {
		return nil, err
	}
	verb, filter, end, err := h.beginBulk(query.Get("action"), query, asOf, "action")
	if err != nil {
		return nil, err
	}
	defer end()
	count, exact, err := h.queue.CountFor(ctx, verb.action, filter)
	return tally{count, exact, asOf}, err
}

// beginBulk reads the filter of a bulk action, the same for its count as for its change. Call end when it has been used.
func (h *Handler) beginBulk(action string, query url.Values, asOf time.Time, others ...string) (
	v verb, filter queue.Filter, end func(), err error,
) {
	filter, err = h.parseFilter(query, asOf, others...)
	if err != nil {
		return v, filter, nil, err
	}
	v, filter, err = narrow(action, filter)
	if err != nil {
		return v, filter, nil, err
	}
	end, err = h.beginSearch(filter)
	return v, filter, end, err
}

func narrow(action string, filter queue.Filter) (verb, queue.Filter, error) {
	verb, err := parseVerb(action)
	if err != nil {
		return verb, filter, err
	}
	if len(filter.States) == 0 && filter.Failure == 0 {
		return verb, filter, invalid("A bulk action needs the filter state or failure.")
	}
	filter, err = verb.action.Narrow(filter)
	if err != nil {
		return verb, filter, invalid("The action %s applies only to jobs that are %s.", verb.Name, nameStates(verb.action.States()))
	}
	return verb, filter, nil
}

// bulkRequest is the body of a bulk action. It has IDs, or Jobs, or else the query is a filter.
type bulkRequest struct {
	IDs    []queue.ID    `json:"ids"`
	Jobs   []seenJob     `json:"jobs"`
	AsOf   time.Time     `json:"as_of"`
	Count  *int          `json:"count"`     // The most jobs that an action by filter may change: the number that was confirmed.
	After  *queue.Cursor `json:"after"`     // The "next" of an answer that had more to do.
	Within time.Duration `json:"within_ns"` // How soon an action by filter answers. Zero means half of bulkTime.
}

func (h *Handler) actOnJobs(ctx context.Context, r *http.Request, o *outcome) error {
	body, err := readBody[bulkRequest](r)
	switch {
	case err != nil:
		return err
	case body.Within < 0 || body.Within > bulkTime:
		return invalid(`Keep "within_ns" between 0 and %.0f seconds, in nanoseconds.`, bulkTime.Seconds())
	case body.Jobs != nil && body.IDs == nil:
		return h.actOnSeen(ctx, r, body, o)
	case body.Jobs == nil && len(body.IDs) > 0 && len(body.IDs) <= MaxPage && body.AsOf.IsZero() && r.URL.RawQuery == "":
		return h.actOnChosen(ctx, r.PathValue("action"), body.IDs, o)
	case body.IDs != nil || body.AsOf.IsZero():
		return invalid(`Send either "jobs" or "ids", 1 to %d of them, or a filter in the query and the "as_of" of its count.`, MaxPage)
	}
	return h.actByFilter(ctx, r, body, o)
}

// bulkQuery refuses an empty parameter, since a script's unset variable must not widen an action.
func bulkQuery(r *http.Request) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, invalid("The query is malformed: %v.", err)
	}
	for name := range query {
		if query.Get(name) == "" {
			return nil, invalid("The parameter %.40q is empty. Give it a value, or leave it out.", name)
		}
	}
	return query, nil
}

func (h *Handler) actByFilter(ctx context.Context, r *http.Request, body bulkRequest, o *outcome) error {
	query, err := bulkQuery(r)
	if err != nil {
		return err
	}
	verb, filter, end, err := h.beginBulk(r.PathValue("action"), query, body.AsOf)
	if err != nil {
		return err
	}
	defer end()
	for _, values := range query {
		values[0] = h.cfg.Telemetry.Secrets.Mask(values[0]) // Once encoded, a password is not known by its form.
	}
	o.action, o.target = verb.Name, fmt.Sprintf("jobs with %q as of %s", query.Encode(), body.AsOf.Format(time.RFC3339))
	within := min(cmp.Or(body.Within, bulkTime), bulkTime/2) // The last step needs time to end.
	confirmed := queue.Confirmed{AsOf: body.AsOf, Count: math.MaxInt, After: body.After, Within: within}
	if body.Count != nil {
		confirmed.Count = *body.Count
	}
	o.Changed, o.Next, err = h.queue.ApplyConfirmed(ctx, verb.action, filter, confirmed)
	o.More = err == nil && o.Next != nil
	return err
}

func (h *Handler) actOnChosen(ctx context.Context, action string, ids []queue.ID, o *outcome) error {
	verb, err := parseVerb(action)
	if err != nil {
		return err
	}
	o.action, o.target, o.Refused = verb.Name, fmt.Sprint("jobs ", ids), map[queue.ID]string{}
	for _, id := range ids {
		refusal, err := h.applyOne(ctx, verb.action, id, o)
		if err != nil {
			return err
		}
		if refusal != "" {
			o.Refused[id] = refusal
		}
	}
	return nil
}

// applyOne tells a job that the action does not fit from a fault, which stops the rest.
func (h *Handler) applyOne(ctx context.Context, action queue.Action, id queue.ID, o *outcome) (refusal string, _ error) {
	err := h.queue.Apply(ctx, action, id)
	if err == nil {
		o.Changed++
		return "", nil
	}
	if h.isRefusal(err) {
		return h.explain(err, http.StatusConflict).text, nil
	}
	return "", err
}

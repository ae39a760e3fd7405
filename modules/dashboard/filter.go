package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

const maxSearchText = 400

// parseFilter reads a filter from a query. A name that is neither a filter's nor among others is an
// error, since a mistyped one would widen a bulk action. A time such as 15m counts back from now.
func (h *Handler) parseFilter(query url.Values, now time.Time, others ...string) (queue.Filter, error) {
	filter := queue.Filter{Redact: h.redact}
	for name, values := range query {
		value := values[0]
		var err error
		switch {
		case name == "state":
			filter.States, err = parseStates(values)
		case len(values) > 1:
			err = errors.New("give it once")
		case (name == "q" || name == "text") && len(value) > maxSearchText:
			err = fmt.Errorf("search for at most %d bytes", maxSearchText)
		case value == "" || slices.Contains(others, name):
		case name == "queue":
			filter.Queue = value
		case name == "kind":
			filter.Kind = value
		case name == "since":
			filter.Since, err = parseTime(value, now)
		case name == "until":
			filter.Until, err = parseTime(value, now)
		case name == "batch":
			filter.Batch, err = parseID(value)
		case name == "node":
			filter.Node, err = parseSerial[queue.WorkerID](value)
		case name == "failure":
			filter.Failure, err = parseSerial[queue.FailureID](value)
		case name == "id":
			filter.ID, err = parseID(value)
		case name == "id_part":
			filter.IDPart = value
		case name == "limit_key":
			filter.LimitKey = value
		case name == "key":
			filter.UniqueKey = value
		case name == "text":
			filter.Text = value
		case name == "q":
			err = errors.New("it guesses what is meant, which a count or a change must not; use id, key or text")
		default:
			err = errors.New("there is no such filter; use state, queue, kind, since, until, batch, node, failure, " +
				"id, id_part, key, limit_key or text")
		}
		if err != nil {
			return filter, invalid("The parameter %.40q is not usable: %v.", name, err)
		}
	}
	return filter, nil
}

func parseStates(values []string) (states []queue.State, _ error) {
	for name := range strings.FieldsFuncSeq(strings.Join(values, ","), func(r rune) bool { return r == ',' }) {
		state, err := queue.ParseState(name)
		if err != nil {
			return nil, err
		}
		states = append(states, state)
	}
	return states, nil
}

func parseTime(text string, now time.Time) (time.Time, error) {
	ago, err := operate.ParseAge(text)
	if err == nil && ago.Abs() <= queue.Forever {
		return now.Add(-ago), nil
	}
	if t, err := time.Parse(time.RFC3339, text); err == nil && !t.IsZero() {
		return t, nil
	}
	return time.Time{}, errors.New("give a time such as 2030-01-31T12:00:00Z, or how long ago, such as 15m or 7d, up to 100 years")
}

// justAhead is the "until" of a list of the last minutes or days. It leaves room for a job that moves as the list is read.
const justAhead = "-10s"

// endingNow makes a page's "last 15 minutes" end now. Without an end, it would have every job that is due later.
func endingNow(query url.Values) {
	age, err := operate.ParseAge(query.Get("since"))
	if err == nil && age > 0 && query.Get("until") == "" {
		query.Set("until", justAhead)
	}
}

// clockFor returns the time from which a query's ages count back. That is the database's, since it dates the jobs.
func (h *Handler) clockFor(ctx context.Context, query url.Values) (time.Time, error) {
	if query.Get("since") == "" && query.Get("until") == "" {
		return time.Time{}, nil
	}
	return h.queue.Now(ctx)
}

// parseID refuses the zero id, which a filter would take for none.
func parseID(text string) (queue.ID, error) {
	id, err := queue.ParseID(text)
	if err != nil || id.IsZero() {
		return id, invalid("%.60q is not a job's id", text)
	}
	return id, nil
}

func parseSerial[T ~int64](text string) (T, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n <= 0 {
		return 0, errors.New("give the id as the API lists it")
	}
	return T(n), nil
}

// parseSize returns zero if the query has no size.
func parseSize(query url.Values) (int, error) {
	if query.Get("size") == "" {
		return 0, nil
	}
	size, err := strconv.Atoi(query.Get("size"))
	if err != nil || size < 1 || size > MaxPage {
		return 0, invalid("The page's size must be from 1 to %d.", MaxPage)
	}
	return size, nil
}

func parsePage(query url.Values) (queue.Page, error) {
	size, err := parseSize(query)
	page := queue.Page{Size: size, Steady: true}
	if err != nil {
		return page, err
	}
	if after := query.Get("after"); after != "" {
		page.After = new(queue.Cursor)
		if err := page.After.UnmarshalText([]byte(after)); err != nil {
			return page, invalid("%v.", err)
		}
	}
	order := query.Get("order")
	if order != "" && order != "oldest" && order != "newest" {
		return page, invalid("The order must be newest or oldest.")
	}
	page.OldestFirst = order == "oldest" || order == "" && query.Get("state") == queue.Scheduled.String() // What is due next.
	return page, nil
}

// beginSearch bounds the searches that go through all jobs and run at once. Call end when the filter has been used.
func (h *Handler) beginSearch(filter queue.Filter) (end func(), _ error) {
	if filter.Text == "" && filter.IDPart == "" {
		return func() {}, nil
	}
	select {
	case h.searches <- struct{}{}:
		return func() { <-h.searches }, nil
	default:
		return nil, &problem{http.StatusTooManyRequests, "Other searches are running. Try again in a second."}
	}
}

package dashboard

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

// topFailures is how many groups of failures the overview shows.
const topFailures = 4

type overviewView struct {
	Counts    queue.Counts   `json:"counts"`
	Attention []concern      `json:"attention"`
	Failures  []failureGroup `json:"failures"`
	History   []queue.Minute `json:"history"` // Summed into bars of Step.
	Step      time.Duration  `json:"step_ns"`

	Span   string  `json:"-"`
	Charts []chart `json:"-"`
}

func (v *overviewView) allCounts() queue.Counts { return v.Counts }

// concern is something that needs attention, with the page that tells more.
type concern struct {
	operate.Concern
	Link string `json:"link"`
}

// timeSpan is how far a page looks back, and how its charts divide that.
type timeSpan struct {
	name          string
	bars, minutes int // The minutes are those of one bar.
}

func (s timeSpan) length() time.Duration { return time.Duration(s.bars*s.minutes) * time.Minute }

func parseSpan(query url.Values) (timeSpan, error) {
	name := cmp.Or(query.Get("span"), "1h")
	for _, known := range []timeSpan{{"1h", 60, 1}, {"6h", 72, 5}, {"24h", 72, 20}, {"7d", 84, 120}} {
		if known.name == name {
			return known, nil
		}
	}
	return timeSpan{}, invalid("The span must be 1h, 6h, 24h or 7d.")
}

func (h *Handler) overview(ctx context.Context, query url.Values) (any, error) {
	span, err := parseSpan(query)
	if err != nil {
		return nil, err
	}
	concerns, err := operate.Health(ctx, h.queue, operate.HealthConfig{Backlog: h.cfg.Backlog, Redact: h.redactListed})
	if err != nil {
		return nil, err
	}
	counts, countsErr := h.queue.Counts(ctx)
	minutes, historyErr := h.queue.History(ctx, span.length())
	largest, groupsErr := h.queue.Failures(ctx, topFailures)
	if err := cmp.Or(countsErr, historyErr, groupsErr); err != nil {
		return nil, err
	}
	v := &overviewView{
		Span: span.name, Step: time.Duration(span.minutes) * time.Minute,
		Counts: counts, Attention: []concern{}, History: sumMinutes(minutes, span.minutes),
	}
	v.Charts = charts(v.History, v.Step)
	for _, found := range concerns {
		v.Attention = append(v.Attention, concern{found, linkOf(found)})
	}
	v.Failures, err = h.describeGroups(ctx, largest)
	return v, err
}

func linkOf(c operate.Concern) string {
	switch c.Type {
	case operate.ConcernUnserved, operate.ConcernBacklog:
		return address("jobs", url.Values{"state": {"ready"}, "queue": {c.Subject}, "order": {"oldest"}})
	case operate.ConcernPaused:
		return "queues"
	case operate.ConcernBreaker:
		return "keys"
	case operate.ConcernOverdue:
		return "recurring"
	case operate.ConcernFailed:
		return address("jobs", url.Values{"state": {"failed"}, "kind": {c.Subject}})
	}
	if c.Job.IsZero() {
		return "nodes"
	}
	return "job?id=" + c.Job.String()
}

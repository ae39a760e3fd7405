package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

type overviewView struct {
	Counts    queue.Counts         `json:"counts"`
	Attention []concern            `json:"attention"`
	Failures  []queue.FailureGroup `json:"failures"`
	History   []queue.Minute       `json:"history"` // Summed into bars of Step.
	Step      time.Duration        `json:"step_ns"`

	Span   string  `json:"-"`
	Charts []chart `json:"-"`
}

func (v *overviewView) allCounts() queue.Counts { return v.Counts }

// concern is something that needs attention.
type concern struct {
	Type    string `json:"type"`
	Subject string `json:"subject"`
	Severe  bool   `json:"severe"` // Work has stopped, and nobody meant it to.
	Title   string `json:"title"`
	Detail  string `json:"detail"`
	Link    string `json:"link"`
}

func (h *Handler) overview(ctx context.Context, query url.Values) (any, error) {
	v := &overviewView{Span: cmp.Or(query.Get("span"), "1h")}
	shape, known := map[string]struct{ bars, minutes int }{"1h": {60, 1}, "6h": {72, 5}, "24h": {72, 20}, "7d": {84, 120}}[v.Span]
	if !known {
		return nil, invalid("The span must be 1h, 6h, 24h or 7d.")
	}
	v.Step = time.Duration(shape.minutes) * time.Minute
	queues, err := h.queue.Queues(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err1 := h.queue.Nodes(ctx)
	recurring, err2 := h.queue.Recurring(ctx)
	minutes, err3 := h.queue.History(ctx, time.Duration(shape.bars)*v.Step)
	failing, err4 := h.failingKinds(ctx)
	v.Failures, err = h.failureGroups(ctx, 4)
	if err := errors.Join(err, err1, err2, err3, err4); err != nil {
		return nil, err
	}
	v.Counts = operate.TotalCounts(queues)
	v.History = sumMinutes(minutes, shape.minutes)
	v.Charts = charts(v.History, v.Step)
	v.Attention = append(concerns(queues, nodes, recurring, h.cfg.Backlog, time.Now()), failing...)
	return v, nil
}

const maxFailingKinds = 5

// failingKinds gives each kind one concern, about its largest group that keeps failing.
func (h *Handler) failingKinds(ctx context.Context) (found []concern, _ error) {
	retrying, err := h.queue.Retrying(ctx)
	for _, g := range retrying {
		if !g.KeepsFailing() || len(found) == maxFailingKinds {
			continue
		}
		if err := h.redactListed(ctx, g.Latest); err != nil {
			return nil, err
		}
		if kind := g.Latest.Kind; !slices.ContainsFunc(found, func(c concern) bool { return c.Subject == kind }) {
			detail := fmt.Sprintf("At least %s, up to attempt %d so far: %s", plural(g.Count, "job"), g.Attempts, headline(g.Latest.LastError()))
			found = append(found, concern{"retrying", kind, false, "Jobs of the kind " + kind + " keep failing, and are being retried", detail, "job?id=" + g.Latest.ID.String()})
		}
	}
	return found, err
}

const skipsOfConcern = 3

func concerns(queues []queue.Status, nodes []queue.Node, recurring []queue.Recurring, backlog time.Duration, now time.Time) []concern {
	var severe, others []concern
	for _, q := range queues {
		ready := address("jobs", url.Values{"state": {"ready"}, "queue": {q.Name}, "order": {"oldest"}})
		depth := fmt.Sprintf("%s ready; the oldest has waited %s.", plural(q.Counts[queue.Ready], "job"), span(q.OldestAge))
		switch {
		case q.Counts[queue.Ready] == 0:
		case q.Paused:
			others = append(others, concern{"paused", q.Name, false, "The queue " + q.Name + " is paused", depth, "queues"})
		case q.Workers == 0:
			severe = append(severe, concern{"unserved", q.Name, true, "No live worker serves the queue " + q.Name, depth, ready})
		case len(q.Unserved) > 0:
			severe = append(severe, concern{"unserved", q.Name, true, "No live worker on " + q.Name + " handles " + headline(strings.Join(q.Unserved, ", ")), depth, ready})
		case q.OldestAge > backlog:
			if q.Limit != (queue.Limit{}) {
				depth += " Its limit is " + describeLimit(q.Limit) + "."
			}
			others = append(others, concern{"backlog", q.Name, false, "The queue " + q.Name + " is falling behind", depth, ready})
		}
	}
	for _, n := range nodes {
		if !n.Live {
			detail := fmt.Sprintf("Last heard %s ago. It holds %s, which a live worker will rescue.", span(now.Sub(n.SeenAt)), plural(n.Running, "job"))
			severe = append(severe, concern{"silent", n.Name, true, "The node " + n.Name + " is silent", detail, "nodes"})
		}
	}
	for _, r := range recurring {
		switch late := now.Sub(r.NextAt); {
		case r.Paused:
		case !r.NextAt.IsZero() && late > time.Minute:
			severe = append(severe, concern{"overdue", r.Name, true, "The schedule " + r.Name + " is overdue",
				"Its tick was due " + span(late) + " ago, and no worker has fired it.", "recurring"})
		case r.SkippedInARow >= skipsOfConcern:
			others = append(others, concern{"skipped", r.Name, false, "The schedule " + r.Name + " keeps being skipped",
				plural(r.SkippedInARow, "tick") + " in a row, because its last run has not finished.", "job?id=" + r.LastJob.String()})
		}
	}
	return orEmpty(slices.Concat(severe, others))
}

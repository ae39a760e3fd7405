package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

type limitRequest struct {
	queue.ScopedLimit
	New bool         `json:"new"`
	Was *queue.Limit `json:"was"` // The limit that the sender saw. Nil replaces whatever there is.
}

func (h *Handler) setLimit(ctx context.Context, r *http.Request, o *outcome) error {
	body, err := readBody[limitRequest](r)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkScope(body.Scope), checkLimit(body.Limit)); err != nil {
		return err
	}
	h.configuring.Lock()
	defer h.configuring.Unlock()
	settings, err := h.queue.Settings(ctx)
	if err != nil {
		return err
	}
	var present queue.Limit
	for _, stored := range settings.Limits {
		if stored.Scope == body.Scope {
			present = stored.Limit
		}
	}
	if body.Was != nil && *body.Was != present {
		return changedMeanwhile("limit", cmp.Or(operate.DescribeLimit(present), "removed"))
	}
	if err := h.checkKnown(ctx, body.Scope, body.New || present != (queue.Limit{})); err != nil {
		return err
	}
	err = h.queue.OverrideLimit(ctx, body.Scope, body.Limit)
	if err := o.one("limit", fmt.Sprintf("%v to %v", body.Scope, body.Limit), h.refusedSetting(err)); err != nil {
		return err
	}
	settings, err = h.queue.Settings(ctx)
	if err == nil && settings.LimitOf(body.Scope) != body.Limit {
		o.Applies = operate.DescribeLimit(settings.LimitOf(body.Scope))
	}
	return err
}

// checkLimit refuses what the queue would refuse, in an operator's words.
func checkLimit(limit queue.Limit) error {
	const longestPer = 31 * 24 * time.Hour
	switch {
	case min(limit.Concurrency, limit.Rate) < 0 || max(limit.Concurrency, limit.Rate) > math.MaxInt32:
		return invalid("A limit's bounds must be from 1 to %s. Leave one out to have none.", operate.Number(math.MaxInt32))
	case limit.Rate == 0 && limit.Per != 0:
		return invalid("A span of time needs a number of starts. Give both, or neither.")
	case limit.Rate > 0 && (limit.Per < time.Millisecond || limit.Per > longestPer):
		return invalid("The starts must be counted within 1 millisecond to 31 days.")
	}
	return nil
}

type retentionRequest struct {
	State queue.State    `json:"state"`
	Keep  *time.Duration `json:"keep_ns"`
	Was   *time.Duration `json:"was_ns"` // The retention that the sender saw. Nil replaces whatever there is.
}

func (h *Handler) setRetention(ctx context.Context, r *http.Request, o *outcome) error {
	body, err := readBody[retentionRequest](r)
	if err != nil {
		return err
	}
	if body.Keep == nil { // Taking it for the default could purge jobs that were meant to be kept.
		return invalid(`Give "keep_ns": from 1 second to 100 years in nanoseconds, or 0 for the default.`)
	}
	if keep := *body.Keep; keep != 0 && (keep < time.Second || keep > queue.Forever) {
		return invalid("Jobs can be kept from 1 second to 100 years.")
	}
	if !body.State.Finished() {
		return invalid("Only jobs that are %s have a retention.", nameStates(queue.Retry.States()))
	}
	h.configuring.Lock()
	defer h.configuring.Unlock()
	settings, err := h.queue.Settings(ctx)
	if err != nil {
		return err
	}
	// A browser's numbers cannot hold a long duration to the nanosecond.
	present := settings.Retention[body.State]
	if body.Was != nil && body.Was.Round(time.Millisecond) != present.Round(time.Millisecond) {
		return changedMeanwhile("retention", describeRetention(present))
	}
	err = h.queue.SetRetention(ctx, body.State, *body.Keep)
	return o.one("retention", fmt.Sprintf("%v jobs to %v", body.State, *body.Keep), h.refusedSetting(err))
}

func describeRetention(keep time.Duration) string {
	if keep >= queue.Forever {
		return "forever"
	}
	return operate.Span(keep)
}

func changedMeanwhile(setting, present string) *problem {
	text := fmt.Sprintf("Nothing was saved, because someone has changed this %s meanwhile. It is now %s.", setting, present)
	return &problem{http.StatusConflict, text}
}

// refusedSetting lays an error of no known sort on the request: the queue does not mark values that are out of range.
func (h *Handler) refusedSetting(err error) error {
	if err == nil {
		return nil
	}
	return h.explain(err, http.StatusBadRequest)
}

package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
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
		return changedMeanwhile("limit", cmp.Or(describeLimit(present), "removed"))
	}
	if err := h.checkKnown(ctx, body.Scope, body.New || present != (queue.Limit{})); err != nil {
		return err
	}
	err = h.queue.OverrideLimit(ctx, body.Scope, body.Limit)
	if err := o.one("limit", fmt.Sprintf("%v to %v", body.Scope, body.Limit), h.refusedSetting(err)); err != nil {
		return err
	}
	if settings, err = h.queue.Settings(ctx); err == nil && settings.LimitOf(body.Scope) != body.Limit {
		o.Applies = describeLimit(settings.LimitOf(body.Scope))
	}
	return err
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
	return span(keep)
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

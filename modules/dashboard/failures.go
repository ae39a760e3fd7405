package dashboard

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

type failuresView struct {
	Groups   []queue.FailureGroup `json:"groups"`
	Retrying []queue.RetryGroup   `json:"retrying"`
}

func (h *Handler) failures(ctx context.Context, _ url.Values) (any, error) {
	groups, err1 := h.failureGroups(ctx, MaxPage)
	retrying, err2 := h.retryGroups(ctx)
	return failuresView{groups, retrying}, errors.Join(err1, err2)
}

func (h *Handler) failureGroups(ctx context.Context, limit int) ([]queue.FailureGroup, error) {
	groups, err := h.queue.Failures(ctx, limit)
	for _, group := range groups {
		if err := h.redactListed(ctx, group.Latest); err != nil {
			return nil, err
		}
	}
	return orEmpty(groups), err
}

func (h *Handler) retryGroups(ctx context.Context) ([]queue.RetryGroup, error) {
	groups, err := h.queue.Retrying(ctx)
	for _, group := range groups {
		if err := h.redactListed(ctx, group.Latest); err != nil {
			return nil, err
		}
	}
	return groups, err
}

// failureGroup returns nil unless the group is among the largest.
func (h *Handler) failureGroup(ctx context.Context, id queue.FailureID) (*queue.FailureGroup, error) {
	if id == 0 {
		return nil, nil
	}
	groups, err := h.queue.Failures(ctx, MaxPage)
	if at := slices.IndexFunc(groups, func(g queue.FailureGroup) bool { return g.ID == id }); at >= 0 {
		return &groups[at], h.redactListed(ctx, groups[at].Latest)
	}
	return nil, err
}

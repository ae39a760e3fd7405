package dashboard

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

const (
	groupsOnPage     = 25
	maxFailingKinds  = 50
	maxRetryGroups   = 50
	sampledFromAnEnd = 15 // So many of a group's latest jobs, and of its earliest, show whether it is mixed.
	maxShownVariants = 4
)

type failuresView struct {
	Kinds    []*operate.FailingKind `json:"kinds"`
	Groups   []failureGroup         `json:"groups"`
	Total    int                    `json:"total"`          // The number of groups on all pages.
	Next     int                    `json:"next,omitempty"` // The skip of the next page.
	Retrying []queue.RetryGroup     `json:"retrying"`

	First, Last int `json:"-"` // The numbers of the page's groups, from 1.
	MoreKinds   int `json:"-"`
}

type failureGroup struct {
	queue.FailureGroup
	// Variants has a job for each of the group's different errors, if it has several.
	Variants []*queue.Job `json:"variants,omitempty"`
}

// inPagesOfGroups gives the page of failures a size that a person can read. The API's default is larger.
func inPagesOfGroups(query url.Values) {
	if !query.Has("size") {
		query.Set("size", strconv.Itoa(groupsOnPage))
	}
}

func (h *Handler) failures(ctx context.Context, query url.Values) (any, error) {
	size, err := parseSize(query)
	if err != nil {
		return nil, err
	}
	size = cmp.Or(size, MaxPage)
	skip, err := strconv.Atoi(cmp.Or(query.Get("skip"), "0"))
	if err != nil || skip < 0 {
		return nil, invalid("The parameter skip must be a number of groups, from 0 on.")
	}
	groups, total, err := h.queue.FailuresFrom(ctx, skip, size)
	if err != nil {
		return nil, err
	}
	v := &failuresView{Total: total, First: skip + 1, Last: skip + len(groups)}
	if total-skip > size {
		v.Next = skip + size
	}
	v.Groups, err = h.describeGroups(ctx, groups)
	if err != nil {
		return nil, err
	}
	return v, h.addFailingKinds(ctx, v)
}

func (h *Handler) addFailingKinds(ctx context.Context, v *failuresView) error {
	retrying, err := h.queue.Retrying(ctx)
	if err != nil {
		return err
	}
	kinds, err := operate.FailingKinds(ctx, h.queue, retrying)
	if err != nil {
		return err
	}
	v.Kinds, v.MoreKinds = orEmpty(firstOf(kinds, maxFailingKinds)), max(len(kinds)-maxFailingKinds, 0)
	v.Retrying = firstOf(retrying, maxRetryGroups)
	var quoted []*queue.Job
	for _, kind := range v.Kinds {
		quoted = append(quoted, kind.LatestFailed, kind.Retrying.Latest)
	}
	for _, group := range v.Retrying {
		quoted = append(quoted, group.Latest)
	}
	for _, job := range slices.DeleteFunc(quoted, func(job *queue.Job) bool { return job == nil }) {
		if err := h.redactListed(ctx, job); err != nil {
			return err
		}
	}
	return nil
}

// describeGroups redacts groups, and finds out which of them are mixed.
func (h *Handler) describeGroups(ctx context.Context, groups []queue.FailureGroup) ([]failureGroup, error) {
	described := make([]failureGroup, len(groups))
	for i, group := range groups {
		if err := h.redactListed(ctx, group.Latest); err != nil {
			return nil, err
		}
		variants, err := h.variantsOf(ctx, group)
		if err != nil {
			return nil, err
		}
		described[i] = failureGroup{group, variants}
	}
	return described, nil
}

// variantsOf compares the errors at both ends of a group, as they are shown. It returns nil if they are alike.
func (h *Handler) variantsOf(ctx context.Context, group queue.FailureGroup) ([]*queue.Job, error) {
	var sample []*queue.Job
	latest := min(group.Count, sampledFromAnEnd)
	earliest := min(group.Count-latest, sampledFromAnEnd)
	for _, end := range []queue.Page{{Size: latest}, {Size: earliest, OldestFirst: true}} {
		if end.Size == 0 || group.Count == 1 {
			continue
		}
		end.Details = h.cfg.Redact != nil // The hook may decide by the payload.
		page, err := h.queue.List(ctx, queue.Filter{Failure: group.ID}, end)
		if err != nil {
			return nil, err
		}
		for _, job := range page.Jobs {
			h.redact(job)
			abridge(job)
		}
		sample = append(sample, page.Jobs...)
	}
	if variants := operate.Variants(sample); len(variants) > 1 {
		return firstOf(variants, maxShownVariants), nil
	}
	return nil, nil
}

// groupByID returns nil for the zero id, and for a group that has no jobs left.
func (h *Handler) groupByID(ctx context.Context, id queue.FailureID) (*failureGroup, error) {
	if id == 0 {
		return nil, nil
	}
	latest, listErr := h.queue.List(ctx, queue.Filter{Failure: id}, queue.Page{Size: 1})
	count, _, countErr := h.queue.Count(ctx, queue.Filter{Failure: id})
	if err := cmp.Or(listErr, countErr); err != nil || len(latest.Jobs) == 0 {
		return nil, err
	}
	groups, err := h.describeGroups(ctx, []queue.FailureGroup{{ID: id, Count: count, Latest: latest.Jobs[0]}})
	if err != nil {
		return nil, err
	}
	return &groups[0], nil
}

package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// FailureGroup is the failed jobs that share a group.
type FailureGroup struct {
	Count  int
	Latest *driver.Job
}

// Failures returns the largest groups of failed jobs, the largest first.
func (e *Engine) Failures(ctx context.Context, reader driver.Reader, limit int) ([]FailureGroup, error) {
	lanes, err := e.failureLanes(ctx, reader, limit)
	if err != nil {
		return nil, err
	}
	return e.groupsOf(ctx, reader, lanes)
}

// FailuresFrom returns a page of the groups of failed jobs, and how many groups there are. It reads the size of
// every group, since a store may put groups of one size in any order.
func (e *Engine) FailuresFrom(ctx context.Context, reader driver.Reader, skip, limit int) ([]FailureGroup, int, error) {
	lanes, err := e.failureLanes(ctx, reader, everything)
	if err != nil {
		return nil, 0, err
	}
	rest := lanes[min(skip, len(lanes)):]
	groups, err := e.groupsOf(ctx, reader, rest[:min(limit, len(rest))])
	return groups, len(lanes), err
}

func (e *Engine) failureLanes(ctx context.Context, reader driver.Reader, limit int) ([]driver.LaneRow, error) {
	rows, err := e.Read(ctx, reader, &driver.Query{Classes: []driver.ClassQuery{{Class: rules.ClassFailure, Limit: limit}}})
	if err != nil {
		return nil, err
	}
	lanes := rows.Classes[0]
	slices.SortFunc(lanes, func(a, b driver.LaneRow) int { return cmp.Or(b.Jobs-a.Jobs, cmp.Compare(a.Key, b.Key)) })
	return lanes, nil
}

// groupsOf reads the latest job of each lane. It leaves out a lane that has emptied meanwhile.
func (e *Engine) groupsOf(ctx context.Context, reader driver.Reader, lanes []driver.LaneRow) (groups []FailureGroup, _ error) {
	query := &driver.Query{}
	for _, lane := range lanes {
		latest := driver.PlaceQuery{Lane: lane.ID, Before: wholeLane.Before, Descending: true, Limit: 1}
		query.Places = append(query.Places, latest)
	}
	rows, err := e.Read(ctx, reader, query)
	if err != nil {
		return nil, err
	}
	jobs, _, err := e.Present(ctx, reader, jobsAt(slices.Concat(rows.Places...)), false)
	for i, latest := range rows.Places {
		if len(latest) == 0 {
			continue
		}
		if job := jobs[latest[0].Job]; job != nil && job.State == driver.Failed {
			groups = append(groups, FailureGroup{Count: lanes[i].Jobs, Latest: job})
		}
	}
	return groups, err
}

// RecentlyRetried returns the jobs that have had an attempt fail within the last day, wherever they stand now.
// It samples several spans of time, so that neither an old burst of errors nor a fresh one hides the other.
func (e *Engine) RecentlyRetried(ctx context.Context, reader driver.Reader, now driver.Time) ([]driver.ID, error) {
	const errorsPerSpan = 500
	query, until := &driver.Query{}, driver.Never
	for _, age := range []time.Duration{time.Minute, 10 * time.Minute, 2 * time.Hour, 24 * time.Hour} {
		after := max(now.Add(-age), 0)
		query.Due = append(query.Due, driver.DueQuery{Type: rules.TypeDetail, After: after, Until: until, Limit: errorsPerSpan})
		until = after
	}
	rows, err := e.Read(ctx, reader, query)
	if err != nil {
		return nil, err
	}
	var ids []driver.ID
	for _, record := range slices.Concat(rows.Due...) {
		ids = append(ids, rules.OwnerOfDetail(record))
	}
	return distinct(ids), nil
}

package engine

import (
	"context"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Split keeps the order of a list steady while workers move its jobs. The jobs that had finished by At stand where
// they finished. All the others are recent: they stand just after At, in the order of their ids, whatever becomes of them.
type Split struct {
	At driver.Time

	recent []driver.Position // Sorted, and nil until they have been read. Later parts of the same scan use them again.
}

// MaxSteady is the most unfinished jobs that a list can keep steady, since each of its pages reads the place of every one.
const MaxSteady = 50_000

// NewSplit returns the split for a list that begins now, or nil if too many of its jobs are unfinished.
func (e *Engine) NewSplit(ctx context.Context, reader driver.Reader, filter Filter) (*Split, error) {
	query := &driver.Query{Tallies: []driver.TallyQuery{filter.tallies()}}
	if filter.byKeyLanes() {
		query.Classes = keyedClasses(filter.LimitKey)
	}
	rows, err := e.Read(ctx, reader, query)
	if err != nil {
		return nil, err
	}
	unfinished := 0
	for _, tally := range rows.Tallies[0] {
		state := driver.State(tally.Item)
		inKeyLanes := state == driver.Ready && filter.byKeyLanes()
		if !state.Finished() && !inKeyLanes && filter.admits(tally.Queue, tally.Kind) {
			unfinished += int(tally.Amount)
		}
	}
	for _, lane := range slices.Concat(rows.Classes...) {
		unfinished += lane.Jobs
	}
	if unfinished > MaxSteady {
		return nil, nil
	}
	// An outcome is dated a moment before its commit lets anyone see it.
	const commitTime = time.Second
	return &Split{At: rows.Now.Add(-commitTime)}, nil
}

// PositionOf returns where a job stands in the list. A nil Split leaves each job at its own time.
func (s *Split) PositionOf(job *driver.Job) driver.Position {
	if s == nil || job.State.Finished() && job.At <= s.At {
		return positionOf(job)
	}
	return driver.Position{At: s.At + 1, Job: job.ID}
}

// inStates returns the filter with only those of its states that are finished, or unfinished. It is nil if none is left.
func (f *Filter) inStates(finished bool) *Filter {
	narrowed := *f
	narrowed.States = slices.DeleteFunc(driver.States(), func(state driver.State) bool {
		return state.Finished() != finished || !f.wants(state)
	})
	if len(narrowed.States) == 0 {
		return nil
	}
	return &narrowed
}

// steadyPositions returns at least the first positions of a page, in any order.
func (e *Engine) steadyPositions(ctx context.Context, reader driver.Reader, filter *Filter, page Page, rows *driver.Rows) (
	positions []driver.Position, err error,
) {
	split := page.Split
	if finished := filter.inStates(true); finished != nil {
		bounds := past(filter.bounds(page), driver.Position{At: split.At + 1}, true)
		positions, err = e.merge(ctx, reader, e.lanesOf(finished, bounds, rows), page.Limit, !page.Ascending)
		if err != nil {
			return nil, err
		}
	}
	leftBehind := !page.Ascending && page.After != nil && page.After.At <= split.At
	notReached := page.Ascending && len(positions) >= page.Limit
	if leftBehind || notReached {
		return positions, nil
	}
	if split.recent == nil {
		split.recent, err = e.recentPositions(ctx, reader, filter, split.At)
	}
	bounds := new(Filter).bounds(page)
	first, wasListed := slices.BinarySearchFunc(split.recent, bounds.After, driver.Position.Compare)
	if wasListed {
		first++
	}
	end, _ := slices.BinarySearchFunc(split.recent, bounds.Before, driver.Position.Compare)
	if page.Ascending {
		end = min(end, first+page.Limit)
	} else {
		first = max(first, end-page.Limit)
	}
	return append(positions, split.recent[min(first, end):end]...), err
}

// recentPositions finds the jobs that had not finished by a time. It looks twice, because a job that moves
// between two reads can be in neither of the places that they cover.
func (e *Engine) recentPositions(ctx context.Context, reader driver.Reader, filter *Filter, at driver.Time) ([]driver.Position, error) {
	const looks = 2
	var ids []driver.ID
	bounds := filter.bounds(Page{})
	bounds.Limit = everything
	for range looks {
		rows, err := e.Read(ctx, reader, e.sourcesQuery(filter))
		if err != nil {
			return nil, err
		}
		ids = append(ids, jobsAt(filter.running(rules.HoldsOf(rows.Workers), bounds))...)
		query := &driver.Query{}
		if unfinished := filter.inStates(false); unfinished != nil {
			query.Places = e.lanesOf(unfinished, bounds, rows)
		}
		if finished := filter.inStates(true); finished != nil {
			since := past(bounds, driver.Position{At: at, Job: lastID}, false)
			query.Places = append(query.Places, e.lanesOf(finished, since, rows)...)
		}
		places, err := e.Read(ctx, reader, query)
		if err != nil {
			return nil, err
		}
		ids = append(ids, jobsAt(slices.Concat(places.Places...))...)
	}
	ids = distinct(ids)
	positions := make([]driver.Position, len(ids))
	for i, id := range ids {
		positions[i] = driver.Position{At: at + 1, Job: id}
	}
	return positions, nil
}

package engine

import (
	"cmp"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// source is some lanes that have all of a filter's matches in one stored state. A group of failures has such
// lanes, and so do a batch and the streams. For each state, a list reads the source with the fewest jobs.
type source struct {
	state driver.State
	lanes []driver.Lane
	jobs  int
}

// mostCounted bounds the time that it takes to find out which source is the smallest.
const mostCounted = 20_000

// byKeyLanes reports whether the Ready jobs that match are best found in the lanes of one key.
func (f *Filter) byKeyLanes() bool { return rules.KeyScope(f.LimitKey).Key != "" }

// tallies asks for the counters that tell which streams can have a match.
func (f *Filter) tallies() driver.TallyQuery {
	query := jobTallies
	if f.LimitKey != "" {
		query.Measure = rules.MeasureKeyed
	}
	return query
}

// namedSources returns the sources of the filter's group of failures and of its batch. Each has one lane.
func (f *Filter) namedSources() (sources []source) {
	if f.Failure != 0 {
		sources = append(sources, source{state: driver.Failed, lanes: []driver.Lane{rules.FailureLane(f.Failure)}})
	}
	if !f.Batch.IsZero() {
		for _, state := range driver.States() {
			sources = append(sources, source{state: state, lanes: []driver.Lane{rules.MemberLane(f.Batch, state)}})
		}
	}
	return sources
}

// sourcesQuery asks for what tells which lanes can have a match.
func (e *Engine) sourcesQuery(f *Filter) *driver.Query {
	query := &driver.Query{Workers: f.wants(driver.Ready) || f.wants(driver.Running)}
	if !f.Batch.IsZero() {
		query.Jobs = []driver.ID{f.Batch}
	}
	named := f.namedSources()
	hasChoice := f.Failure != 0 && !f.Batch.IsZero() || f.Queue != "" || f.Kind != "" || f.LimitKey != ""
	if f.Node != 0 || len(named) > 0 && !hasChoice {
		return query
	}
	for _, one := range named {
		count := wholeLane
		count.Lane, count.Limit = rules.LaneID(e.Prefix, one.lanes[0]), mostCounted
		query.Counts = append(query.Counts, count)
	}
	query.Tallies = []driver.TallyQuery{f.tallies()}
	switch {
	case !f.wants(driver.Ready):
	case f.byKeyLanes():
		query.Classes = keyedClasses(f.LimitKey)
	case f.LimitKey == "":
		query.Classes = []driver.ClassQuery{{Class: rules.ClassReady, Limit: everything}}
	}
	if f.wants(driver.Ready) || f.wants(driver.Scheduled) {
		query.Classes = append(query.Classes, driver.ClassQuery{Class: rules.ClassScheduled, Limit: everything})
	}
	return query
}

// streamSource returns the lanes of the queues and kinds that the filter admits, for one state.
func (f *Filter) streamSource(state driver.State, rows *driver.Rows) source {
	found, streams := source{state: state}, map[streamName]bool{}
	inOtherLanes := state == driver.Scheduled || state == driver.Ready && f.byKeyLanes()
	for _, tally := range rows.Tallies[0] {
		if driver.State(tally.Item) != state || tally.Amount <= 0 || !f.admits(tally.Queue, tally.Kind) {
			continue
		}
		found.jobs += int(tally.Amount)
		streams[streamName{tally.Queue, tally.Kind}] = true
		if !inOtherLanes {
			found.lanes = append(found.lanes, rules.StateLane(tally.Queue, tally.Kind, state))
		}
		if state == driver.Cancelled {
			found.lanes = append(found.lanes, rules.RevivableLane(tally.Queue, tally.Kind))
		}
	}
	for _, lanes := range rows.Classes {
		for _, lane := range lanes {
			if stateIn(lane.Class) == state && streams[streamName{lane.Queue, lane.Kind}] {
				found.lanes = append(found.lanes, lane.Lane)
			}
		}
	}
	return found
}

// stateIn returns the stored state of the jobs in a lane that sourcesQuery has asked for.
func stateIn(class driver.Class) driver.State {
	if class == rules.ClassScheduled {
		return driver.Scheduled
	}
	return driver.Ready
}

// smallestSources returns one source for each state that has any. The rows answer sourcesQuery.
func (f *Filter) smallestSources(rows *driver.Rows) []source {
	sources := f.namedSources()
	for i, jobs := range rows.Counts {
		sources[i].jobs = jobs
	}
	if len(rows.Tallies) > 0 {
		for _, state := range driver.States() {
			sources = append(sources, f.streamSource(state, rows))
		}
	}
	slices.SortFunc(sources, func(a, b source) int { return cmp.Or(cmp.Compare(a.state, b.state), a.jobs-b.jobs) })
	return slices.CompactFunc(sources, func(a, b source) bool { return a.state == b.state })
}

// lanesOf returns the parts of lanes that can have a match.
func (e *Engine) lanesOf(f *Filter, bounds driver.PlaceQuery, rows *driver.Rows) (lanes []driver.PlaceQuery) {
	for _, one := range f.smallestSources(rows) {
		query, wanted := f.boundsIn(one.state, bounds, rows.Now)
		if !wanted {
			continue
		}
		for _, lane := range one.lanes {
			query.Lane = rules.LaneID(e.Prefix, lane)
			lanes = append(lanes, query)
		}
	}
	return lanes
}

// boundsIn narrows bounds to the jobs of a stored state that the filter wants. Scheduled jobs that are due count as Ready.
func (f *Filter) boundsIn(state driver.State, bounds driver.PlaceQuery, now driver.Time) (_ driver.PlaceQuery, wanted bool) {
	if state != driver.Scheduled {
		return bounds, f.wants(state)
	}
	if !f.wants(driver.Ready) {
		bounds = past(bounds, driver.Position{At: now, Job: lastID}, false)
	}
	if !f.wants(driver.Scheduled) {
		bounds = past(bounds, driver.Position{At: now + 1}, true)
	}
	return bounds, f.wants(driver.Ready) || f.wants(driver.Scheduled)
}

package rules

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Demand says which jobs a worker wants.
type Demand struct {
	Slots   int // The most slots to fill.
	Sharing Sharing
	Queues  []string // Earlier queues are emptied first, unless there are Turns.
	Kinds   []string
	Suspect bool  // One of the jobs may be a suspect.
	Turns   Turns // If it is set, the busy queues share the slots by their weights.
	// Skip has the lanes that have just yielded nothing, although they are not empty.
	Skip map[driver.LaneID]bool
}

// Plan is how many jobs to take from which lanes.
//
// Within a queue, a higher priority comes first, and then the lane that has waited longest.
// A plan takes nothing that is paused, and exceeds no limit.
type Plan struct {
	Takes []Take // In the order in which their jobs should start.
	Jobs  int    // Their sum,
	Slots int    // and the slots that they fill.
	Turns Turns  // The demand's, after these jobs.

	Limited bool // Some of the jobs fall under a limit.
	Blocked bool // It passed over a lane that is paused, at a limit, or a suspect's.
	Skipped bool // It passed over a lane of [Demand.Skip].
	Cut     bool // It ran out of lanes in a queue that has more than the view shows.
	// OpensAt is when a spent rate has room again, or [driver.Never].
	OpensAt driver.Time

	parks   []park
	budgets map[Scope]*budget
}

// Take is a number of jobs from the head of one lane.
type Take struct {
	Lane *driver.LaneRow
	Jobs int
}

// park takes a lane out of the workers' sight while its key is closed or its rate is spent, since any number of keys can be.
type park struct {
	lane  driver.Lane
	until driver.Time
}

// longestPark bounds the harm of a park that races with a change of the limit.
const longestPark = time.Minute

// Idle reports whether the plan has nothing to write.
func (p *Plan) Idle() bool { return len(p.Takes) == 0 && len(p.parks) == 0 }

// NeedsFreshView reports whether the plan rests on what other workers have done.
func (p *Plan) NeedsFreshView() bool { return p.Limited || len(p.parks) > 0 }

// planner fills one demand.
type planner struct {
	*Unit
	Plan
	demand   Demand
	settings *Settings
	usage    Usage
	takeOf   map[*driver.LaneRow]int // The index in Takes.
	room     map[string]int          // As [Sharing.Room], after the takes so far.
}

// Plan decides what a worker should take. It makes no edit: see [Unit.Claim].
func (u *Unit) Plan(view *View, demand Demand, settings *Settings, usage Usage) *Plan {
	p := &planner{Unit: u, demand: demand, settings: settings, usage: usage, room: maps.Clone(demand.Sharing.Room)}
	var sources []*source
	for _, name := range demand.Queues {
		if queue := view.queues[name]; queue != nil && !settings.Paused(Scope{Queue: name}) {
			sources = append(sources, &source{name: name, lanes: queue.lanes, cut: queue.cut})
			p.wantKeys(queue.lanes)
		}
	}
	if demand.Turns != nil {
		p.fillByWeight(sources)
		for _, queue := range sources {
			p.takeFrom(queue, 0) // The calls that have room are filled, whoever's turn it is.
		}
	} else {
		p.fillInOrder(sources)
	}
	p.OpensAt = driver.Never
	for _, budget := range p.budgets {
		p.OpensAt = min(p.OpensAt, budget.opensAt(u.snapshot.Now))
	}
	return &p.Plan
}

// wantKeys has the records of all the view's keys read at once.
func (p *planner) wantKeys(lanes []*driver.LaneRow) {
	if !p.settings.HasLimits() {
		return
	}
	for _, lane := range lanes {
		if lane.Key == "" {
			continue
		}
		scope := KeyScope(lane.Key)
		p.wantClosure(scope, p.settings)
		if p.settings.LimitOf(scope).Rate > 0 {
			p.Record(useKey(scope))
		}
	}
}

// source is the lanes of one queue that the plan has not used up.
type source struct {
	name  string
	lanes []*driver.LaneRow
	cut   bool
}

func (p *planner) fillInOrder(sources []*source) {
	for _, queue := range sources {
		before := p.Jobs
		p.takeFrom(queue, p.demand.Slots-p.Slots)
		if p.Cut && p.Jobs > before {
			return // This queue's further lanes come before the next queue.
		}
	}
}

// takeFrom fills up to the given number of slots with a queue's jobs, and returns how many it filled.
// It also tops up the calls that have room.
func (p *planner) takeFrom(queue *source, most int) (filled int) {
	for at := 0; filled < most || len(p.room) > 0; {
		if at == len(queue.lanes) {
			p.Cut = p.Cut || queue.cut && filled < most
			break
		}
		lane := queue.lanes[at]
		suspect := lane.Class == ClassSuspect
		capacity := p.capacity(lane.Kind, suspect, most-filled)
		if capacity == 0 {
			at++
			continue
		}
		jobs, spent := p.takeFromLane(lane, capacity)
		filled += p.occupy(lane.Kind, suspect, jobs)
		switch {
		case !spent:
		case at == 0:
			queue.lanes = queue.lanes[1:]
		default:
			at++
		}
	}
	p.Slots += filled
	return filled
}

// takeFromLane plans up to the given number of a lane's jobs, and reports whether it has no more to give.
func (p *planner) takeFromLane(lane *driver.LaneRow, most int) (_ int, spent bool) {
	if p.demand.Skip[lane.ID] {
		p.Skipped = true
		return 0, true
	}
	index, known := p.takeOf[lane]
	left := lane.Jobs
	if known {
		left -= p.Takes[index].Jobs
	}
	budgets := p.budgetsOf(lane)
	room := p.roomFor(lane, budgets)
	if room == 0 && !known {
		p.Blocked = true
		p.parkIfSpent(lane, budgets)
	}
	jobs := min(most, left, room)
	if jobs == 0 {
		return 0, true
	}

	if !known {
		index = len(p.Takes)
		set(&p.takeOf, lane, index)
		p.Takes = append(p.Takes, Take{Lane: lane})
	}
	p.Takes[index].Jobs += jobs
	p.Jobs += jobs
	p.demand.Suspect = p.demand.Suspect && lane.Class != ClassSuspect
	for _, budget := range budgets {
		budget.left -= jobs
		budget.taken += jobs
		p.Limited = true
	}
	return jobs, jobs < most
}

// roomFor returns how many more of a lane's jobs may start.
func (p *planner) roomFor(lane *driver.LaneRow, budgets []*budget) int {
	room := math.MaxInt
	if lane.Class == ClassSuspect {
		if !p.demand.Suspect {
			return 0
		}
		room = 1
	}
	for _, budget := range budgets {
		room = min(room, budget.left)
	}
	return room
}

func (p *planner) budgetsOf(lane *driver.LaneRow) (budgets []*budget) {
	if !p.settings.HasLimits() {
		return nil
	}
	for _, scope := range (Owner{Queue: lane.Queue, Kind: lane.Kind, Key: lane.Key}).scopes() {
		if !p.settings.bounds(scope) {
			continue
		}
		if p.budgets[scope] == nil {
			set(&p.budgets, scope, p.newBudget(scope, p.settings, p.usage[scope]))
		}
		budgets = append(budgets, p.budgets[scope])
	}
	return budgets
}

func (p *planner) parkIfSpent(lane *driver.LaneRow, budgets []*budget) {
	now := p.snapshot.Now
	for _, budget := range budgets {
		if opensAt := budget.opensAt(now); budget.scope.Key != "" && (opensAt != driver.Never || budget.closed()) {
			p.parks = append(p.parks, park{lane: lane.Lane, until: min(opensAt, now.Add(longestPark))})
		}
	}
}

// Narrow leaves out of a query what the plan found to be at its limit, and every key that is.
// A second look then reaches the lanes behind those.
func (p *Plan) Narrow(query driver.OpenQuery, settings *Settings, usage Usage) *driver.OpenQuery {
	spent := func(scope Scope) bool {
		budget := p.budgets[scope]
		return budget != nil && budget.left+budget.taken == 0
	}
	query.Queues = slices.DeleteFunc(slices.Clone(query.Queues), func(name string) bool { return spent(Scope{Queue: name}) })
	query.Kinds = slices.DeleteFunc(slices.Clone(query.Kinds), func(name string) bool { return spent(Scope{Kind: name}) })
	for scope, running := range usage {
		if limit := settings.LimitOf(scope); scope.Key != "" && limit.Concurrency > 0 && running >= limit.Concurrency {
			query.ExceptKeys = append(query.ExceptKeys, scope.LimitKey())
		}
	}
	return &query
}

// Claim makes the edits of a plan, which hold only under the settings that it was made with.
// It must come before any other edit of a lane, so that each take has the same index in the plan and in the change.
func (u *Unit) Claim(plan *Plan, settings *Settings) (taken []Owner) {
	if plan.Idle() {
		return nil
	}
	u.edits++
	u.Expect(SettingsStamp, settings.Version)
	for _, take := range plan.Takes {
		_, change := u.lanes.touch(take.Lane.Lane)
		change.Take, change.From = take.Jobs, take.Lane.Head
		taken = append(taken, Owner{Queue: change.Queue, Kind: change.Kind, Key: change.Key})
	}
	for _, park := range plan.parks {
		_, change := u.lanes.touch(park.lane)
		change.Wake = park.until
	}
	for _, budget := range plan.budgets {
		if budget.taken > 0 {
			u.spend(budget)
		}
	}
	return taken
}

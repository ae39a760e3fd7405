package engine

import (
	"context"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

const (
	// reuseFactor is how many times longer than it took to read a view may serve. While there is a backlog,
	// that bounds the time spent on looking, however far away or slow the database is.
	reuseFactor = 50
	// longestReuse bounds how long a backlog can keep a worker from seeing a more urgent job.
	longestReuse = 2 * time.Second
	// fewestLanes is the least number of lanes that a look reads of each queue.
	fewestLanes = 200
	// skipDelay is how soon a lane is tried again after it has yielded nothing.
	skipDelay = 50 * time.Millisecond
	// mostRevocations is how many cancelled jobs one look reports.
	mostRevocations = 1000
)

// lookout is what a session knows of the jobs that it could take.
type lookout struct {
	settings *rules.Settings
	turns    rules.Turns
	skip     map[driver.LaneID]bool

	view      *rules.View // Nil if there is none to use again.
	viewRows  *rules.Snapshot
	viewUsage rules.Usage // That of the other workers.
	viewUntil time.Time
	fresh     bool // The view has not served an exchange yet.

	foundNothing bool  // The latest look showed no job that the worker could ever take,
	lookedAfter  int64 // and came after this many wake-ups.
}

// plan sets an exchange's plan, and returns the rows that it rests on.
func (s *Session) plan(ctx context.Context, request Request, holds []rules.Hold, x *exchange, reply *Reply) (*rules.Snapshot, error) {
	x.plan = &rules.Plan{}
	if !request.Takes() {
		if !request.Look {
			return rules.NewSnapshot(len(x.outcomes)), nil
		}
		_, _, err := s.look(ctx, &driver.Query{}, reply)
		return rules.NewSnapshot(len(x.outcomes)), err
	}
	demand := rules.Demand{
		Slots: request.Slots, Sharing: request.Sharing, Queues: s.data.Queues, Kinds: s.data.Kinds,
		Suspect: request.Suspect, Turns: s.turns, Skip: s.skip,
	}
	if view := s.handedView(demand); view != nil {
		s.view, s.viewUntil, s.foundNothing, s.fresh = view, time.Time{}, false, false
		reply.More = true // A look must follow, since another process may have woken the worker too.
		var err error
		x.plan, err = s.planFromView(ctx, demand, holds)
		return rules.NewSnapshot(len(x.outcomes)), err
	}
	if s.view != nil && time.Now().Before(s.viewUntil) {
		plan, err := s.planFromView(ctx, demand, holds)
		if err == nil && plan.Slots == demand.Slots && !demand.Sharing.Wanted() && !plan.NeedsFreshView() {
			x.plan, s.fresh = plan, false
			return rules.NewSnapshot(len(x.outcomes)), nil
		}
	}

	began := time.Now()
	s.foundNothing, s.lookedAfter = false, s.e.wakeUps.Load()
	plan, err := s.planAfresh(ctx, demand, holds, reply)
	if err != nil {
		s.view = nil
		return nil, err
	}
	s.viewUntil = time.Now().Add(min(reuseFactor*time.Since(began), longestReuse))
	x.plan, s.fresh = plan, true
	reply.NextDue = Sooner(reply.NextDue, until(plan.OpensAt, s.viewRows.Now))
	if plan.Skipped {
		reply.NextDue = Sooner(reply.NextDue, skipDelay)
	}
	if plan.Idle() {
		s.skip, s.foundNothing = nil, !plan.Blocked && !plan.Skipped && !plan.Cut && !reply.Due
	}
	return s.viewRows, nil
}

func (s *Session) planAfresh(ctx context.Context, demand rules.Demand, holds []rules.Hold, reply *Reply) (*rules.Plan, error) {
	open, err := s.readView(ctx, demand, reply)
	if err != nil {
		return nil, err
	}
	plan, err := s.planFromView(ctx, demand, holds)
	if err != nil || !plan.Cut || !plan.Blocked {
		return plan, err
	}
	// Lanes that are at a limit have filled the view, and there may be others behind them.
	open = plan.Narrow(*open, s.settings, s.usage(holds))
	rows, err := s.e.Store.Read(ctx, s.e.Prefix, &driver.Query{Open: open, Urgent: true})
	if err != nil {
		return nil, err
	}
	s.view = rules.NewView(open, rows.Open)
	narrowed, err := s.planFromView(ctx, demand, holds)
	if err == nil {
		narrowed.OpensAt = min(narrowed.OpensAt, plan.OpensAt)
	}
	return narrowed, err
}

// readView reads the open lanes, and under limits what the other workers run. It starts over if the settings have changed.
func (s *Session) readView(ctx context.Context, demand rules.Demand, reply *Reply) (*driver.OpenQuery, error) {
	for {
		query := &driver.Query{Open: s.openQuery(demand)}
		if s.settings != nil && s.settings.HasLimits() {
			query.Records, query.Workers = s.settings.UseKeys(), true
		}
		rows, current, err := s.look(ctx, query, reply)
		if err != nil {
			return nil, err
		}
		if !current {
			continue
		}
		s.view, s.viewRows, s.viewUsage = rules.NewView(query.Open, rows.Open), rules.NewSnapshot(demand.Slots), rules.Usage{}
		s.viewRows.Add(query, rows)
		for _, row := range rows.Workers {
			if row.ID == s.ID {
				continue
			}
			for _, hold := range rules.DecodeWorker(row).Holds {
				s.viewUsage.Add(hold.Owner)
			}
		}
		return query.Open, nil
	}
}

func (s *Session) openQuery(demand rules.Demand) *driver.OpenQuery {
	query := &driver.OpenQuery{Queues: demand.Queues, Kinds: demand.Kinds, PerQueue: max(demand.Slots+demand.Slots/2, fewestLanes)}
	if s.settings != nil && len(s.settings.List) > 0 {
		query.Queues = slices.DeleteFunc(slices.Clone(demand.Queues), func(name string) bool {
			return s.settings.Paused(rules.Scope{Queue: name})
		})
		query.Kinds = slices.DeleteFunc(slices.Clone(demand.Kinds), func(name string) bool {
			return s.settings.Paused(rules.Scope{Kind: name})
		})
	}
	query.Limit = 2 * query.PerQueue
	if demand.Turns != nil { // Every queue has its share.
		query.Limit = everything
	}
	if !demand.Suspect {
		query.ExceptClass = rules.ClassSuspect
	}
	return query
}

// look adds to a query what a worker always wants to know, and reads it. It reports whether the session's
// settings were still in force. If not, it has replaced them.
func (s *Session) look(ctx context.Context, query *driver.Query, reply *Reply) (_ *driver.Rows, current bool, _ error) {
	query.Urgent = true
	query.Records = append(query.Records, rules.SettingsStamp)
	query.Waking = []driver.WakeQuery{{Until: driver.Never, Limit: 1}}
	if len(s.holds) > 0 {
		query.Ranges = []driver.RangeQuery{{RecordRange: rules.Revocations(s.ID), Limit: mostRevocations}}
	}
	rows, err := s.e.Store.Read(ctx, s.e.Prefix, query)
	if err != nil {
		return nil, false, err
	}
	for _, revocation := range slices.Concat(rows.Ranges...) {
		reply.Revoked = append(reply.Revoked, rules.LastID(revocation))
	}
	for _, lane := range rows.Waking[0] {
		reply.Due = lane.Wake <= rows.Now
		if !reply.Due {
			reply.NextDue = until(lane.Wake, rows.Now)
		}
	}
	version := versionOf(rows, rules.SettingsStamp)
	if s.settings != nil && s.settings.Version == version {
		return rows, true, nil
	}
	settings, err := s.e.settingsAt(ctx, version)
	if err != nil {
		return nil, false, err
	}
	s.settings, s.view = settings, nil
	return rows, false, nil
}

func (s *Session) planFromView(ctx context.Context, demand rules.Demand, holds []rules.Hold) (plan *rules.Plan, _ error) {
	usage := s.usage(holds)
	_, err := s.e.decide(ctx, s.e.Store, &decision{known: s.viewRows, urgent: true, rule: func(u *rules.Unit) error {
		plan = u.Plan(s.view, demand, s.settings, usage)
		return nil
	}})
	return plan, err
}

// usage counts the handlers that will be running once the next exchange has been stored, but for its own claims.
func (s *Session) usage(holds []rules.Hold) rules.Usage {
	if !s.settings.HasLimits() {
		return nil
	}
	usage := make(rules.Usage, len(s.viewUsage))
	for scope, running := range s.viewUsage {
		usage[scope] = running
	}
	for _, hold := range holds {
		usage.Add(hold.Owner)
	}
	return usage
}

// advance takes in what a plan has yielded.
func (s *Session) advance(plan *rules.Plan, taken []driver.Taken, reply *Reply) {
	if plan.Idle() {
		return
	}
	reply.More = reply.More || plan.Cut || len(taken) < plan.Jobs
	if len(taken) == plan.Jobs {
		s.skip = nil
	} else if s.fresh {
		s.skipBarrenLanes(plan, taken)
	}
	s.view.Advance(plan, taken)
}

// skipBarrenLanes notes the lanes that showed jobs and yielded none, which happens while another
// transaction holds them. The next plan must go on to other lanes.
func (s *Session) skipBarrenLanes(plan *rules.Plan, taken []driver.Taken) {
	yielded := make([]bool, len(plan.Takes))
	for _, one := range taken {
		yielded[one.Lane] = true
	}
	if s.skip == nil {
		s.skip = map[driver.LaneID]bool{}
	}
	for i, take := range plan.Takes {
		if !yielded[i] {
			s.skip[take.Lane.ID] = true
		}
	}
}

// Forget makes the next exchange look afresh.
func (s *Session) Forget() { s.view = nil }

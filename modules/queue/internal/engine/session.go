package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Session is a worker's side of its talk with the store, under one identity. One goroutine owns it.
//
// An exchange is one write that stores outcomes, renews the lease and takes jobs. It is guarded by the
// version of the worker's row, so a worker that has been rescued can write nothing.
type Session struct {
	ID driver.WorkerID
	// Cause is that of the notes which the session's outcomes leave.
	Cause string

	e       *Engine
	data    rules.WorkerData
	version driver.Version // That of the worker's row. Zero until it has one.

	holds    map[*rules.Claim]struct{} // Those whose outcomes have not been stored.
	outcomes []*rules.Outcome          // Those to store, the oldest first.
	released bool                      // A hold has ended since the last write, and a limit may be waiting for it.
	started  int                       // The attempts that the history has not heard of,
	waited   time.Duration             // and how long their jobs had waited.

	// unconfirmed has the exchanges that got no reply. One of them at most can have been stored.
	unconfirmed []*exchange

	lookout
}

// NewSession returns a session that has no row yet. If turns is not nil, its queues share the slots by weight.
func (e *Engine) NewSession(profile rules.Profile, turns rules.Turns) *Session {
	return &Session{
		ID: driver.WorkerID(1<<62 | rand.Int64()), Cause: rules.NewCause(),
		e: e, data: rules.WorkerData{Profile: profile}, holds: map[*rules.Claim]struct{}{}, lookout: lookout{turns: turns},
	}
}

// Request is what a worker wants of an exchange.
type Request struct {
	Slots   int // The most slots to fill.
	Sharing rules.Sharing
	Suspect bool // One of them may be a suspect.
	Look    bool // Even with no slots, look for jobs that have been cancelled.
	Renew   bool // Write even if there is nothing else to write.
	Leave   bool // Remove the worker's row, once it holds no job.

	Lease  time.Duration // How long from now the worker's jobs are safe from rescue.
	Shared bool          // Other workers run in the same process.
	Flows  []string      // See [rules.WorkerData]. It only ever grows.
}

// Takes reports whether the request is for jobs.
func (r *Request) Takes() bool { return r.Slots > 0 || r.Sharing.Wanted() }

// takeLater puts off the request for jobs to another exchange.
func (r *Request) takeLater(reply *Reply) {
	reply.More = reply.More || r.Takes()
	r.Slots, r.Sharing = 0, rules.Sharing{}
}

// Reply is the answer to a [Request].
type Reply struct {
	Claims  []*rules.Claim // In the order in which they should start.
	Revoked []driver.ID    // The worker's jobs that have been cancelled or deleted.
	// Blocked has outcomes that may need a row which an open transaction holds. The worker must store them
	// with [Engine.Settle], and then release their claims.
	Blocked []*rules.Outcome

	Renewed bool // The lease has been renewed.
	Noted   bool // There are notes of the session's Cause to apply.
	More    bool // Another exchange may take more.
	Due     bool // A lane is due, so [Engine.Promote] has work.
	// NextDue is how long until time alone may make a job claimable. Zero means that nothing is coming.
	NextDue time.Duration
}

// exchange is one write of a session.
type exchange struct {
	unit     *rules.Unit
	change   *driver.Change
	effects  rules.Effects
	plan     *rules.Plan
	taken    []rules.Owner
	outcomes []*rules.Outcome
	started  int
	waited   time.Duration
	flows    []string
}

// Finish has the next exchange store an outcome.
func (s *Session) Finish(outcome *rules.Outcome) { s.outcomes = append(s.outcomes, outcome) }

// Release gives up a claim whose outcome has been stored in another way.
func (s *Session) Release(claim *rules.Claim) {
	delete(s.holds, claim)
	s.released = s.released || s.settings != nil && s.settings.HasLimits()
}

// Pending reports whether the session has something to write, or a write to confirm.
func (s *Session) Pending() bool { return len(s.outcomes) > 0 || len(s.unconfirmed) > 0 || s.released }

// Holding reports whether the store may think that the worker runs a job.
func (s *Session) Holding() bool { return len(s.holds) > 0 || len(s.unconfirmed) > 0 }

// Owes reports whether the session has outcomes that are not known to be stored.
func (s *Session) Owes() bool { return len(s.outcomes) > 0 }

// Registered reports whether the worker may have a row.
func (s *Session) Registered() bool { return s.version != 0 || len(s.unconfirmed) > 0 }

// triesToTake is how often an exchange that loses a race tries again before it goes without new jobs.
const triesToTake = 2

// triesToSettle is how often it tries before it also goes without its outcomes, which must not hold up the renewal.
const triesToSettle = 6

// Exchange looks for jobs and makes one write, unless there is nothing to write. It does not ride out
// transient errors, and forgets nothing after one. If the worker has been rescued, it returns [rules.ErrLeaseLost].
// The reply is never nil.
func (s *Session) Exchange(ctx context.Context, request Request) (*Reply, error) {
	reply := &Reply{}
	if s.version == 0 { // A stray copy of a first write could be stored at any time, so it must take no job.
		request.takeLater(reply)
		request.Renew = true
	}
	for tries := 1; ; tries++ {
		x, err := s.compose(ctx, request, reply, tries == 1)
		if err != nil || x == nil {
			return reply, err
		}
		written, err := s.e.Store.Write(ctx, s.e.Prefix, x.change)
		if err == nil {
			s.accept(x, written, reply)
			x.unit.Recycle()
			return reply, nil
		}
		s.view = nil
		switch {
		case errors.Is(err, driver.ErrNoReply):
			s.unconfirmed = append(s.unconfirmed, x)
			return reply, err
		case errors.Is(err, driver.ErrConflict):
			if recovered, err := s.recover(ctx, reply); recovered || err != nil {
				return reply, err
			}
		case !errors.Is(err, driver.ErrLocked), len(x.outcomes) == 0 && x.plan.Idle():
			return reply, err
		case len(x.outcomes) > 0:
			reply.Blocked = append(reply.Blocked, x.outcomes...)
			s.outcomes = s.outcomes[len(x.outcomes):]
		}
		if tries >= triesToTake {
			request.takeLater(reply)
		}
		if tries >= triesToSettle {
			reply.Blocked, s.outcomes = append(reply.Blocked, s.outcomes...), nil
		}
	}
}

// compose returns the next write, or nil if none is needed. In a first try it trusts the rows that the claims brought.
func (s *Session) compose(ctx context.Context, request Request, reply *Reply, trustClaims bool) (*exchange, error) {
	x := &exchange{outcomes: s.nextOutcomes(), started: s.started, waited: s.waited}
	holds := s.holdsAfter(x.outcomes)
	if slices.ContainsFunc(x.outcomes, s.settings.MayTrip) {
		request.takeLater(reply)
	}
	snapshot, err := s.plan(ctx, request, holds, x, reply)
	if err != nil {
		return nil, err
	}
	if x.plan.Idle() && !s.Pending() && !request.Renew && !request.Leave {
		return nil, nil
	}
	for _, outcome := range x.outcomes {
		if trustClaims && outcome.Row != nil && !rules.EndsLine(outcome.Row) {
			snapshot.AddJob(outcome.LatestRow())
		}
	}
	d := &decision{known: snapshot, cause: s.Cause, urgent: true, jobs: len(x.outcomes), rule: func(u *rules.Unit) error {
		x.taken = u.Claim(x.plan, s.settings)
		u.CountStarts(x.started, x.waited)
		for _, outcome := range x.outcomes {
			u.Settle(outcome)
		}
		return nil
	}}
	unit, err := s.e.decide(ctx, s.e.Store, d)
	if errors.Is(err, driver.ErrLocked) && len(x.outcomes) > 0 {
		reply.Blocked = append(reply.Blocked, x.outcomes...)
		s.outcomes = s.outcomes[len(x.outcomes):]
		return s.compose(ctx, request, reply, trustClaims)
	} else if err != nil {
		return nil, err
	}
	x.unit = unit
	x.change, x.effects = d.change(unit)
	x.change.Worker = &driver.WorkerWrite{ID: s.ID, Expect: s.version}
	if !request.Leave || len(holds) > 0 {
		data := s.data
		data.Lease, data.Shared, data.Holds, data.Taken = request.Lease, request.Shared, holds, x.taken
		data.Flows, x.flows = request.Flows, request.Flows
		x.change.Worker.Data = data.Encode()
	}
	return x, nil
}

// exchangeBytes bounds the results and errors that one exchange carries, so that no renewal takes long.
const exchangeBytes = 4 << 20

func (s *Session) nextOutcomes() []*rules.Outcome {
	count := 0
	for bytes := 0; count < len(s.outcomes) && bytes < exchangeBytes; count++ {
		outcome := s.outcomes[count]
		bytes += len(outcome.Result) + len(outcome.Error) + len(outcome.Stack)
	}
	return slices.Clone(s.outcomes[:count])
}

// holdsAfter returns the holds that are left once some outcomes have been stored.
func (s *Session) holdsAfter(outcomes []*rules.Outcome) []rules.Hold {
	if len(outcomes) == len(s.holds) {
		return nil
	}
	ending := make(map[*rules.Claim]bool, len(outcomes))
	for _, outcome := range outcomes {
		ending[outcome.Claim] = true
	}
	holds := make([]rules.Hold, 0, len(s.holds))
	for claim := range s.holds {
		if !ending[claim] {
			holds = append(holds, claim.Hold)
		}
	}
	return holds
}

// confirm takes in that an exchange was stored at the given time.
func (s *Session) confirm(x *exchange, at driver.Time, reply *Reply) {
	s.version, s.unconfirmed, s.released = x.change.Version, nil, false
	if x.change.Worker.Data == nil {
		s.version = 0
	}
	if s.data.StartedAt == 0 {
		s.data.StartedAt = at
	}
	for _, outcome := range x.outcomes {
		delete(s.holds, outcome.Claim)
	}
	s.outcomes = slices.DeleteFunc(s.outcomes, func(outcome *rules.Outcome) bool {
		_, held := s.holds[outcome.Claim]
		return !held
	})
	s.started, s.waited = s.started-x.started, s.waited-x.waited
	if x.plan.Turns != nil {
		s.turns = x.plan.Turns
	}
	reply.Noted = x.effects.Noted
	if x.effects.Claimable {
		s.view = nil
	}
	s.e.publish(x.effects)
}

func (s *Session) accept(x *exchange, written *driver.Written, reply *Reply) {
	s.advance(x.plan, written.Taken, reply)
	s.confirm(x, written.Now, reply)
	reply.Renewed = true
	slices.SortFunc(written.Taken, func(a, b driver.Taken) int {
		if a.Lane != b.Lane {
			return a.Lane - b.Lane
		}
		return positionOf(a.Job).Compare(positionOf(b.Job))
	})
	claims := make([]rules.Claim, len(written.Taken))
	for i, taken := range written.Taken {
		claims[i].Row = taken.Job
		claims[i].Hold = s.holdOf(x, driver.Claim{Lane: taken.Lane, Job: taken.Job.ID, Ticket: taken.Job.Ticket}, written.Now)
		s.hold(&claims[i], reply)
	}
}

// holdOf returns the hold on a job that an exchange took at the given time.
func (s *Session) holdOf(x *exchange, taken driver.Claim, at driver.Time) rules.Hold {
	owner := x.taken[taken.Lane]
	return rules.Hold{
		Job: taken.Job, Ticket: taken.Ticket, StartedAt: at, Worker: s.ID, Owner: owner, Armed: slices.Contains(x.flows, owner.Kind),
	}
}

func positionOf(job *driver.Job) driver.Position { return driver.Position{At: job.At, Job: job.ID} }

// hold hands a claim to the worker, unless its job must not start.
func (s *Session) hold(claim *rules.Claim, reply *Reply) {
	s.holds[claim] = struct{}{}
	switch {
	case claim.Row == nil: // It was cancelled before the worker heard of it.
		s.Finish(&rules.Outcome{Claim: claim, State: driver.Ready, Refund: true})
	case claim.Late():
		s.Finish(&rules.Outcome{Claim: claim, State: driver.Expired})
		reply.More = true
	default:
		s.started++
		s.waited += claim.Waited()
		reply.Claims = append(reply.Claims, claim)
	}
}

// recover finds out, after a conflict, whether the worker still has its row, and whether an exchange that
// got no reply was stored after all. If one was, the reply gets its claims.
func (s *Session) recover(ctx context.Context, reply *Reply) (recovered bool, _ error) {
	rows, err := s.e.Store.Read(ctx, s.e.Prefix, &driver.Query{Workers: true, Urgent: true})
	if err != nil {
		return false, err
	}
	var row driver.Worker
	if at := slices.IndexFunc(rows.Workers, func(row driver.Worker) bool { return row.ID == s.ID }); at >= 0 {
		row = rows.Workers[at]
	}
	if row.Version == s.version {
		return false, nil
	}
	at := slices.IndexFunc(s.unconfirmed, func(x *exchange) bool { return x.change.Version == row.Version })
	if at < 0 {
		return false, rules.ErrLeaseLost
	}
	x := s.unconfirmed[at]

	query := &driver.Query{Payloads: true, Urgent: true}
	for _, claim := range row.Claims {
		query.Jobs = append(query.Jobs, claim.Job)
	}
	rows, err = s.e.Store.Read(ctx, s.e.Prefix, query)
	if err != nil {
		return false, err
	}
	jobs := jobsByID(rows)
	s.confirm(x, row.At, reply)
	reply.More = true
	for _, taken := range row.Claims {
		claim := &rules.Claim{Hold: s.holdOf(x, taken, row.At)}
		if claim.Covers(jobs[taken.Job]) {
			claim.Row = jobs[taken.Job]
		}
		s.hold(claim, reply)
	}
	return true, nil
}

func jobsByID(rows *driver.Rows) map[driver.ID]*driver.Job {
	jobs := make(map[driver.ID]*driver.Job, len(rows.Jobs))
	for _, job := range rows.Jobs {
		jobs[job.ID] = job
	}
	return jobs
}

package worker

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// exchange makes one try at the next exchange and acts on the reply. Failures are logged here,
// and set the time of the next try.
func (s *shift) exchange(leave bool) error {
	began := time.Now()
	waiters := s.contact.begin()
	request := s.compose(began, leave, len(waiters) > 0)
	// A silent connection is dropped in time to renew on another. A slow database gets longer at each try.
	ctx, cancel := context.WithTimeout(s.calls, max(s.cfg.Lease/3, time.Second)<<min(s.failures, 4))
	reply, err := s.session.Exchange(ctx, request)
	cancel()
	prompt := err == nil && s.failures == 0 && time.Since(began) < s.cfg.Lease/3
	s.contact.end(waiters, prompt, s.cfg.Lease)

	s.passToSettler(reply.Blocked)
	suspectStarted := false
	switch {
	case err == nil:
		suspectStarted = s.accept(request, reply, began)
	case errors.Is(err, rules.ErrLeaseLost):
		s.startOver(leave)
		err = nil
	case errors.Is(err, driver.ErrUnusable):
		s.giveUp(err)
	default:
		s.backOff(err)
	}
	if request.Suspect && !suspectStarted {
		returnSuspectSlot()
	}
	s.seat.endExchange(request.Shared && reply.Renewed, s.session.Holding())
	s.busy.Store(len(s.running) > 0 || s.settling > 0 || s.session.Owes())
	return err
}

func (s *shift) compose(now time.Time, leave, proofWanted bool) engine.Request {
	select { // A wake-up from before this point is answered by this exchange.
	case <-s.woken:
		s.hungry = true
	default:
	}
	shared, news := s.seat.beginExchange()
	request := engine.Request{Lease: s.cfg.Lease, Shared: shared, Leave: leave, Flows: s.flowKinds.list()}
	request.Renew = news || proofWanted || !now.Before(s.renewAt)
	if leave || s.failures > 0 && request.Renew {
		return request // Nothing may stand between a late renewal and the database.
	}
	request.Look = s.hungry || request.Renew
	if s.seat.mayTake() {
		request.Slots, request.Sharing = s.freeSlots(), s.gatherer.sharing()
	}
	request.Suspect = request.Slots > 0 && takeSuspectSlot()
	return request
}

// accept acts on a reply, and reports whether it has started a suspect.
func (s *shift) accept(request engine.Request, reply *engine.Reply, began time.Time) (suspectStarted bool) {
	if s.failures > 0 {
		s.log.Info("the worker has reached its database again", "failures", s.failures)
	}
	s.hungry = reply.More || s.failures > 0
	s.failures = 0
	if reply.Renewed {
		s.renewAt = began.Add(s.cfg.Lease / 3)
		s.fenceAt = began.Add(s.cfg.Lease - s.cfg.Lease/10)
	}
	if request.Look || request.Takes() {
		s.expect(reply.NextDue)
	}
	if reply.Due {
		s.chores.promote.wake()
	}
	if reply.Noted {
		s.chores.followUp()
	}
	s.cancelRevoked(reply.Revoked)

	for _, claim := range reply.Claims {
		if s.stopping() || claim.Suspect() && !request.Suspect {
			s.session.Finish(&rules.Outcome{Claim: claim, State: driver.Ready, Refund: true})
			continue
		}
		suspectStarted = suspectStarted || claim.Suspect()
		s.start(claim)
	}
	if reply.Renewed || len(reply.Claims) > 0 {
		s.fence.Reset(time.Until(s.fenceAt))
	}
	return suspectStarted
}

// expect sets when to look for jobs again if nothing wakes the worker before.
func (s *shift) expect(nextDue time.Duration) {
	if s.idle != nil {
		s.idle.nextDue = nextDue
	}
	if !s.seat.cleared {
		nextDue = engine.Sooner(nextDue, seatRecheck)
	}
	s.dueAt = time.Time{}
	if nextDue > 0 {
		s.dueAt = time.Now().Add(nextDue)
	}
}

func (s *shift) cancelRevoked(jobs []driver.ID) {
	if len(jobs) == 0 {
		return
	}
	revoked := make(map[driver.ID]bool, len(jobs))
	for _, id := range jobs {
		revoked[id] = true
	}
	for e := range s.running {
		if revoked[e.claim.Job] {
			e.revoke(rules.ErrCancelled)
		}
	}
}

// fenceOff cancels the handlers that hold a place under a limit on concurrency. It is called when the
// lease is about to run out, after which another node may give their places to others.
func (s *shift) fenceOff() {
	s.mu.Lock()
	defer s.mu.Unlock()
	fenced := 0
	for e := range s.running {
		if s.engine.Exclusive(e.claim.Owner) && e.revoke(rules.ErrLeaseLost) {
			fenced++
		}
	}
	if fenced > 0 {
		s.log.Warn("the worker cannot renew its lease, and cancels the jobs that run under a limit on concurrency", "jobs", fenced)
	}
}

func (s *shift) revokeAll(cause error) {
	for e := range s.running {
		e.revoke(cause)
	}
}

// startOver cancels every handler, since their jobs have been rescued, and takes a new identity.
func (s *shift) startOver(leaving bool) {
	if !leaving { // The repeat of a farewell finds the worker gone.
		s.log.Warn("the worker lost its lease, and cancels its running jobs; others have taken them over", "jobs", len(s.running))
	}
	s.revokeAll(rules.ErrLeaseLost)
	s.newSession()
	s.failures, s.renewAt = 0, time.Time{}
}

// giveUp stops the shift, because nothing that it does could be stored.
func (s *shift) giveUp(err error) {
	s.abort(err)
	s.revokeAll(err)
	s.failures++
	s.retryAt = time.Now().Add(s.cfg.Lease)
}

func (s *shift) backOff(err error) {
	s.failures++
	s.retryAt = time.Now().Add(min(engine.RetryDelay(s.failures), s.cfg.Lease/3))
	isPowerOfTwo := s.failures&(s.failures-1) == 0
	if isPowerOfTwo || s.failures%32 == 0 {
		s.log.Warn("the worker cannot write to its database, and keeps trying", "failures", s.failures, s.cfg.Telemetry.ErrorAttr(err))
	}
}

// passToSettler has outcomes stored apart from the exchanges, which must not wait for a row.
func (s *shift) passToSettler(outcomes []*rules.Outcome) {
	if len(outcomes) == 0 {
		return
	}
	s.settling += len(outcomes)
	s.mu.Lock()
	s.blocked = append(s.blocked, outcomes...)
	s.mu.Unlock()
	s.chores.settle.wake()
}

// settleBlocked is the settler's chore.
func (s *shift) settleBlocked(ctx context.Context) (again time.Duration, _ error) {
	s.mu.Lock()
	outcomes := s.blocked
	s.blocked = nil
	s.mu.Unlock()

	waiting, err := s.engine.Settle(ctx, s.cause, outcomes)
	if err != nil {
		waiting = outcomes // To settle one twice does no harm.
	}
	stillWaiting := map[*rules.Outcome]bool{}
	for _, outcome := range waiting {
		stillWaiting[outcome] = true
	}
	s.chores.followUp()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.blocked = append(s.blocked, waiting...)
	for _, outcome := range outcomes {
		if !stillWaiting[outcome] {
			s.settled = append(s.settled, outcome)
		}
	}
	engine.Signal(s.finished)
	if len(waiting) > 0 {
		again = lockedPause
	}
	return again, err
}

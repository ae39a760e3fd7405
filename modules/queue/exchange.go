package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// line is a worker's side of its numbered talk with the store.
type line struct {
	worker WorkerID
	number int64 // The latest exchange that the store confirmed.

	unconfirmed *Exchange // Sent without a reply, so it must be repeated unchanged.
	failures    int
	retryAt     time.Time
}

func newLine() line { return line{worker: WorkerID(1<<62 | rand.Int64())} }

func (c *Claim) suspect() bool { return c.Crashes >= SuspectCrashes }

// exchange makes one try at the next exchange and acts on the reply. Failures are logged here,
// and set the time of the next try.
func (s *shift) exchange(leave bool) error {
	request := s.line.unconfirmed
	if request == nil {
		request = s.compose(leave)
	}
	began := time.Now()
	waiters := s.contact.begin()
	// A silent connection is dropped in time to renew on another; a slow database gets longer each try.
	ctx, cancel := context.WithTimeout(s.calls, max(s.cfg.Lease/3, time.Second)<<min(s.line.failures, 4))
	reply, err := s.q.store.Exchange(ctx, s.q.cfg.Prefix, request)
	cancel()
	s.contact.end(waiters, err == nil && s.line.failures == 0 && time.Since(began) < s.cfg.Lease/3, s.cfg.Lease)

	switch {
	case err == nil:
		s.accept(request, reply, began)
	case errors.Is(err, ErrLeaseLost):
		s.startOver(request)
		return nil
	default:
		s.backOff(request, err)
	}
	return err
}

func (s *shift) compose(leave bool) *Exchange {
	s.q.mu.Lock()
	shared := len(s.q.shifts) > 1
	s.q.mu.Unlock()
	request := &Exchange{
		Worker: s.line.worker, Number: s.line.number + 1, Lease: s.cfg.Lease, Shared: shared,
		Notes: s.notes.send(), Outcomes: s.outcomes, Leave: leave,
	}
	if request.Number == 1 {
		request.Profile = &Profile{Name: s.cfg.Name, Slots: s.cfg.Slots, Queues: s.cfg.Queues, Kinds: s.kinds}
	}
	s.outcomes = nil
	if request.Number > 1 && s.freeSlots() > 0 {
		// A wake-up from before this point is answered by this exchange.
		select {
		case <-s.woken:
		default:
		}
		request.Demand = s.demand(s.q.suspectRunning.CompareAndSwap(false, true))
		s.weigher.share(&request.Demand)
	}
	return request
}

func (s *shift) accept(request *Exchange, reply *Reply, began time.Time) {
	if s.line.failures > 0 {
		s.q.log.Info("the worker has reached its database again", "failures", s.line.failures)
	}
	repeated := s.line.unconfirmed != nil
	s.line = line{worker: request.Worker, number: request.Number}
	if request.Leave {
		s.line = newLine()
	}
	s.renewAt = began.Add(s.cfg.Lease / 3)
	s.hungry = repeated || reply.More || len(reply.Claims) == request.Demand.Slots
	if request.Demand.Slots > 0 {
		s.lastNextDue = reply.NextDue
	}
	s.cancelRevoked(reply.Revoked)
	s.notes.confirm()
	if s.dueAt = (time.Time{}); reply.NextDue > 0 {
		s.dueAt = time.Now().Add(reply.NextDue)
	}
	s.busy.Store(len(s.running)+len(reply.Claims)+len(s.outcomes) > 0)

	suspectStarted := false
	for i := range reply.Claims {
		claim := &reply.Claims[i]
		if s.stopping() {
			s.outcomes = append(s.outcomes, Outcome{Lease: claim.Lease, State: Ready, Refund: true})
			continue
		}
		suspectStarted = suspectStarted || claim.suspect()
		s.start(claim)
	}
	if !suspectStarted {
		s.returnSuspectSlot(request)
	}
}

func (s *shift) cancelRevoked(leases []Lease) {
	if len(leases) == 0 {
		return
	}
	byLease := make(map[Lease]*execution, len(s.running))
	for e := range s.running {
		byLease[e.claim.Lease] = e
	}
	for _, lease := range leases {
		if e := byLease[lease]; e != nil {
			e.revoke(ErrCancelled)
		} else { // It was revoked before its claim arrived.
			s.outcomes = append(s.outcomes, Outcome{Lease: lease, State: Ready})
		}
	}
}

func (s *shift) returnSuspectSlot(request *Exchange) {
	if request != nil && request.Demand.Suspect {
		s.q.suspectRunning.Store(false)
	}
}

// startOver cancels every handler, since their jobs have been rescued, and takes a new identity.
func (s *shift) startOver(request *Exchange) {
	if !request.Leave { // The repeat of a farewell finds the worker gone.
		s.q.log.Warn("the worker lost its lease, and cancels its running jobs; others have taken them over", "jobs", len(s.running))
	}
	for e := range s.running {
		if !e.completed.Load() {
			e.revoke(ErrLeaseLost)
		}
	}
	s.returnSuspectSlot(request)
	s.notes.confirm() // Their executions are revoked, which is the answer.
	s.line, s.outcomes, s.renewAt = newLine(), nil, time.Time{}
	s.busy.Store(false)
}

func (s *shift) backOff(request *Exchange, err error) {
	if s.line.unconfirmed != nil || errors.Is(err, ErrNoReply) {
		s.line.unconfirmed = request
	} else {
		s.outcomes = append(request.Outcomes, s.outcomes...)
		s.returnSuspectSlot(request)
	}
	s.line.failures++
	delay := min(storeRetryDelay(s.line.failures), s.cfg.Lease/3)
	s.line.retryAt = time.Now().Add(delay)
	if n := s.line.failures; n&(n-1) == 0 || n%32 == 0 {
		s.q.log.Warn("the worker cannot write to its database, and keeps trying", "failures", n, s.q.cfg.Telemetry.ErrorAttr(err))
	}
}

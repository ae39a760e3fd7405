package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// contact tracks whether the database has been taking this worker's writes. A lease that ran out while
// nobody could write says nothing about its worker, so rescue waits until the database is calm.
type contact struct {
	mu      sync.Mutex
	calmAt  time.Time
	waiters []chan struct{}
}

// await returns a channel that is closed after the next exchange to begin.
func (c *contact) await() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiter := make(chan struct{})
	c.waiters = append(c.waiters, waiter)
	return waiter
}

func (c *contact) wanted() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waiters) > 0
}

func (c *contact) begin() (waiters []chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiters, c.waiters = c.waiters, nil
	return waiters
}

func (c *contact) end(waiters []chan struct{}, prompt bool, lease time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !prompt {
		c.calmAt = time.Now().Add(lease)
	}
	for _, waiter := range waiters {
		close(waiter)
	}
}

func (c *contact) calm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !time.Now().Before(c.calmAt)
}

// settled proves that the database takes writes, and gives workers that were only shut out a moment to renew.
func (s *shift) settled(ctx context.Context) bool {
	proof := s.contact.await()
	signal(s.finished)
	select {
	case <-proof:
	case <-ctx.Done():
	}
	return work.Sleep(ctx, min(s.cfg.Lease/3, 250*time.Millisecond)) == nil && s.contact.calm()
}

// rescue evicts workers that are dead or silent, and releases their jobs.
func (s *shift) rescue(ctx context.Context, orphans []Orphan) {
	silent := func(orphan Orphan) bool { return !orphan.Dead }
	s.evict(ctx, slices.DeleteFunc(slices.Clone(orphans), silent))
	if slices.ContainsFunc(orphans, silent) && s.settled(ctx) {
		s.evict(ctx, slices.DeleteFunc(orphans, func(orphan Orphan) bool { return orphan.Dead }))
	}
}

func (s *shift) evict(ctx context.Context, orphans []Orphan) {
	for _, orphan := range orphans {
		eviction := &Exchange{Worker: orphan.Worker, Number: orphan.Number + 1, Outcomes: crashOutcomes(orphan), Leave: true, Evict: true}
		for i, outcome := range eviction.Outcomes {
			if outcome.State == Failed {
				s.q.armOnFailed(ctx, &orphan.Claims[i])
			}
		}
		// A row that a frozen worker holds must not stop the rescue of the others.
		try, cancel := context.WithTimeout(ctx, max(s.cfg.Lease, 5*time.Second))
		_, err := s.q.store.Exchange(try, s.q.cfg.Prefix, eviction)
		cancel()
		switch {
		case err == nil && len(orphan.Claims) > 0:
			s.q.log.Warn("rescued the jobs of a worker that died or fell silent", "jobs", len(orphan.Claims))
		case err != nil && !errors.Is(err, ErrLeaseLost) && ctx.Err() == nil:
			s.q.log.Warn("a rescue failed, and will be tried again", s.q.cfg.Telemetry.ErrorAttr(err))
		}
		s.q.wakeWorkers()
	}
}

// crashOutcomes charges each job of a dead worker an attempt. A job loses its last attempt only if
// the crash can be laid on it: it ran alone, or as the one suspect in its process.
func crashOutcomes(orphan Orphan) []Outcome {
	outcomes := make([]Outcome, len(orphan.Claims))
	alone := len(orphan.Claims) == 1 && !orphan.Shared
	for i, claim := range orphan.Claims {
		outcome := Outcome{Lease: claim.Lease, State: Ready, Crashed: true,
			Error: "the worker was lost during this attempt: its process crashed, froze or lost the database"}
		if claim.suspect() {
			outcome.State = Scheduled // Behind the other suspects, so that each gets its turn.
		}
		if claim.Attempt >= claim.MaxAttempts {
			if alone || claim.suspect() {
				outcome.fail(claim.Kind)
			} else {
				outcome.Refund = true
			}
		}
		outcomes[i] = outcome
	}
	return outcomes
}

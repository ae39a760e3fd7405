package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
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

// newcomersWait is how long a worker has run before it rescues a silent one. It may have started just after an outage
// that it never saw, and this outlasts the pause between the other workers' tries.
const newcomersWait = 5 * time.Second

// databaseIsCalm proves that the database takes writes, and gives workers that were only shut out a moment to renew.
func (s *shift) databaseIsCalm(ctx context.Context) bool {
	proof := s.contact.await()
	engine.Signal(s.finished)
	select {
	case <-proof:
	case <-ctx.Done():
	}
	moment := min(s.cfg.Lease/3, 250*time.Millisecond)
	asNewcomer := min(s.cfg.Lease, newcomersWait) - time.Since(s.chores.began)
	return work.Sleep(ctx, max(moment, asNewcomer)) == nil && s.contact.calm()
}

// doRescue evicts the workers that are dead or silent, and releases their jobs.
func (c *chores) doRescue(ctx context.Context) (again time.Duration, err error) {
	survey := c.latest.Load()
	seenBefore := c.unchangedSince
	c.unchangedSince = map[driver.Version]time.Time{}
	var silent []*rules.Worker
	for _, worker := range survey.Workers {
		switch {
		case c.shift.engine.Dead(worker.ID):
			err = errors.Join(err, c.evict(ctx, worker))
		case worker.Expires() <= survey.Now:
			silent = append(silent, worker)
		case worker.SeenAt > survey.Now:
			// The clock has been set back since the worker wrote, so ours must time its lease.
			since, known := seenBefore[worker.Version]
			if !known {
				since = time.Now()
			}
			c.unchangedSince[worker.Version] = since
			if time.Since(since) >= worker.Lease {
				silent = append(silent, worker)
			}
		}
	}
	if len(silent) > 0 && c.shift.databaseIsCalm(ctx) {
		for _, worker := range silent {
			err = errors.Join(err, c.evict(ctx, worker))
		}
	}
	return 0, err
}

func (c *chores) evict(ctx context.Context, worker *rules.Worker) error {
	rescued, err := c.shift.engine.Rescue(ctx, worker, c.shift.cfg.HookAttempts)
	if errors.Is(err, rules.ErrLeaseLost) { // It is alive after all, or another worker has rescued it.
		return nil
	}
	if err == nil && rescued > 0 {
		c.shift.log.Warn("rescued the jobs of a worker that died or fell silent", "worker", worker.Name, "jobs", rescued)
	}
	return err
}

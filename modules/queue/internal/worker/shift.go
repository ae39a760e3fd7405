// Package worker is the machinery behind a queue's Worker: it exchanges with the store, runs handlers,
// stores what they report, and does upkeep.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	// linger is how long cancelled handlers get to return at the end of the grace.
	linger = time.Second
	// farewell is how long the store gets, from the end of the grace, to take the last outcomes.
	farewell = 3 * time.Second
)

// Config is a worker's checked settings, with their defaults applied. Package queue documents them.
type Config struct {
	Name         string
	Slots        int
	Queues       []string
	Weights      map[string]int
	Lease        time.Duration
	Grace        time.Duration
	PollInterval time.Duration

	Runners      map[string]*work.Runner[[]byte] // By kind.
	Many         map[string]*Many                // The kinds among those whose handlers take many jobs at once.
	MaxPayload   int
	HookAttempts int // See [rules.Outcome].
	Telemetry    work.Telemetry
	Metrics      Metrics

	// Durable steps use these checks of package queue. A spec is a queue.Spec.
	AdmitChild   func(ctx context.Context, spec any) (*rules.NewJob, error)
	EncodeResult func(value any) ([]byte, error)
}

// shift is one run of a worker. One goroutine owns it and exchanges with the store. Handlers run on
// their own goroutines and hand their outcomes back, so no handler can hold up a renewal.
type shift struct {
	engine *engine.Engine
	cfg    Config
	log    *slog.Logger
	cause  string // That of the notes which its outcomes leave.

	stop     context.Context // It ends when no more jobs may start.
	handlers context.Context // It ends after the grace.
	calls    context.Context // It ends when the store has had its last chance.
	abort    context.CancelCauseFunc

	session     *engine.Session
	seat        seat
	hungry      bool // The store may have something for this worker.
	renewAt     time.Time
	dueAt       time.Time // Zero if no job is coming.
	yieldsUntil time.Time // See [shift.yieldToHandlers].
	failures    int       // Exchanges that have failed in a row.
	retryAt     time.Time
	settling    int // Outcomes that the settler has.
	fence       *time.Timer
	fenceAt     time.Time
	idle        *idleRun // Nil unless the shift ends when there is nothing to do.

	starting        chan *Execution // It feeds the spare goroutines.
	spareGoroutines int

	gatherer gatherer

	busy       atomic.Bool  // The store may think that this worker holds jobs.
	completing atomic.Int64 // The handlers that are inside Complete.
	flowKinds  flowKinds
	contact    contact
	reporter   reporter
	chores     chores

	woken    chan struct{} // There may be jobs.
	finished chan struct{} // Something has been handed back.

	mu      sync.Mutex
	running map[*Execution]struct{} // Only the shift's goroutine changes it, so that one can read it without the lock.
	done    []*Execution
	blocked []*rules.Outcome // For the settler.
	settled []*rules.Outcome // From the settler.
}

func newShift(e *engine.Engine, cfg Config) *shift {
	s := &shift{
		engine: e, cfg: cfg, log: cfg.Telemetry.Log(), cause: rules.NewCause(),
		running: map[*Execution]struct{}{}, starting: make(chan *Execution, cfg.Slots),
		woken: make(chan struct{}, 1), finished: make(chan struct{}, 1),
	}
	s.gatherer.init(cfg.Many)
	s.reporter.init(s)
	s.chores.init(s)
	s.newSession()
	return s
}

func (s *shift) newSession() {
	profile := rules.Profile{Name: s.cfg.Name, Slots: s.cfg.Slots, Queues: s.cfg.Queues, Kinds: slices.Sorted(maps.Keys(s.cfg.Runners))}
	s.session = s.engine.NewSession(profile, rules.NewTurns(s.cfg.Queues, s.cfg.Weights))
	s.session.Cause = s.cause
}

// Run works jobs until ctx ends, and then drains.
func Run(ctx context.Context, e *engine.Engine, cfg Config) error { return newShift(e, cfg).run(ctx) }

func (s *shift) run(ctx context.Context) error {
	s.seat.take()
	defer s.seat.leave()
	s.engine.WakeWorkers() // They have to store that they now share their process.
	defer s.engine.Listen(&engine.Listener{Claimable: func() { engine.Signal(s.woken) }, Reconfigured: s.chores.survey.wake})()
	defer close(s.starting)

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	handlers, endGrace := work.WithGrace(ctx, s.cfg.Grace)
	defer endGrace()
	calls, endCalls := context.WithCancel(context.WithoutCancel(ctx))
	s.stop, s.handlers, s.calls, s.abort = ctx, handlers, calls, abort
	s.fence = time.AfterFunc(rules.Forever, s.fenceOff)
	defer s.fence.Stop()

	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer endCalls()
	s.chores.start(&helpers)
	helpers.Go(func() { s.reporter.run(calls) })
	lingerOver := make(chan struct{})
	helpers.Go(func() {
		s.timeShutdown(endGrace, lingerOver)
		endCalls()
	})
	helpers.Go(s.watchStore)

	s.work(lingerOver)
	if err := context.Cause(ctx); errors.Is(err, driver.ErrUnusable) {
		return fmt.Errorf("queue: worker: %w", err)
	}
	return s.leave()
}

// timeShutdown marks the stages of a shutdown, and returns when the store has had its last chance.
func (s *shift) timeShutdown(endGrace func(), lingerOver chan<- struct{}) {
	<-s.stop.Done()
	if !s.busy.Load() {
		endGrace() // An idle worker does not spend its grace on a silent database.
	}
	select {
	case <-s.handlers.Done():
		_ = work.Sleep(s.calls, linger)
		close(lingerOver)
		_ = work.Sleep(s.calls, farewell-linger)
	case <-s.calls.Done():
	}
}

// watchStore wakes the shift whenever another process may have something for it.
func (s *shift) watchStore() {
	look := func() { engine.Signal(s.woken) }
	if watcher, knowsBetter := s.engine.Store.(driver.Watcher); knowsBetter {
		watcher.Watch(s.calls, s.engine.Prefix, s.cfg.PollInterval, look)
		return
	}
	for work.Sleep(s.calls, s.cfg.PollInterval) == nil {
		look()
	}
}

func (s *shift) stopping() bool { return s.stop.Err() != nil }

func (s *shift) freeSlots() int {
	if s.stopping() {
		return 0
	}
	return s.cfg.Slots - (len(s.running) - s.gatherer.jobs + s.gatherer.groups)
}

// work exchanges with the store until the shift is stopping and no job runs.
func (s *shift) work(lingerOver <-chan struct{}) {
	alarm := time.NewTimer(s.cfg.Lease)
	defer alarm.Stop()
	stop := s.stop.Done()

	for s.collect(); !s.stopping() || len(s.running) > 0; s.collect() {
		now := time.Now()
		gatherUntil := s.startGathered(now)
		if !s.dueAt.IsZero() && !now.Before(s.dueAt) {
			s.hungry, s.dueAt = true, time.Time{}
		}
		next := s.nextExchange(now)
		if !next.After(now) {
			_ = s.exchange(false) // A failure is logged, and sets the time of the next try.
			s.awaitQuickHandlers(time.Since(now))
			continue
		}
		if s.idle != nil && len(s.running) == 0 && s.settling == 0 && s.failures == 0 && s.seat.cleared {
			s.idle.reached(s)
			continue
		}
		if !gatherUntil.IsZero() && gatherUntil.Before(next) {
			next = gatherUntil
		}
		alarm.Reset(next.Sub(now))
		select {
		case <-alarm.C:
		case <-s.finished:
			s.awaitCompleters()
		case <-s.woken:
			s.hungry = true
		case <-stop:
			stop = nil
		case <-lingerOver:
			lingerOver = nil
			for e := range s.running {
				e.abandonAtShutdown()
			}
		}
	}
}

// nextExchange returns when the worker next has something to tell or ask its store.
func (s *shift) nextExchange(now time.Time) time.Time {
	switch {
	case s.failures > 0:
		return s.retryAt
	case s.contact.wanted():
		return now
	case s.hungry, s.session.Pending():
		return s.yieldToHandlers(now)
	case !s.dueAt.IsZero() && s.dueAt.Before(s.renewAt):
		return s.dueAt
	}
	return s.renewAt
}

// handBack passes a finished execution to the shift's goroutine.
func (s *shift) handBack(e *Execution) {
	s.mu.Lock()
	s.done = append(s.done, e)
	s.mu.Unlock()
	engine.Signal(s.finished)
}

func (s *shift) countDone() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.done)
}

// collect frees the slots of finished executions, and gives their outcomes to the session.
func (s *shift) collect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.done {
		delete(s.running, e)
		if e.group != nil {
			s.gatherer.release(e.group)
		} else if e.returned {
			s.spareGoroutines++
		}
		if e.claim.Suspect() {
			returnSuspectSlot()
		}
		switch {
		case e.claim.Worker != s.session.ID: // Its job has been rescued.
		case e.completed.Load():
			s.session.Release(e.claim)
		default:
			s.session.Finish(&e.outcome)
		}
		s.hungry = true
	}
	clear(s.done)
	s.done = s.done[:0]

	for _, outcome := range s.settled {
		s.session.Release(outcome.Claim)
		s.settling--
		s.hungry = true
	}
	s.settled = nil
}

// leave stores the last outcomes and removes the worker from the store.
func (s *shift) leave() error {
	s.reporter.flushAll(s.calls)
	var err error
	for s.collect(); s.session.Registered(); s.collect() {
		// With no outcome at stake, one try is enough: the worker's row runs out by itself.
		optional := !s.session.Holding()
		err = s.exchange(true)
		if errors.Is(err, driver.ErrUnusable) || err != nil && optional {
			break
		}
		pause := time.Until(s.retryAt)
		if s.settling > 0 {
			pause = max(pause, engine.RetryDelay(1))
		}
		if s.session.Registered() && (work.Sleep(s.calls, pause) != nil || s.calls.Err() != nil) {
			break
		}
	}
	if s.session.Holding() && s.busy.Load() {
		cause := errors.Join(err, s.calls.Err())
		return fmt.Errorf("queue: worker: the last outcomes were not stored, so their jobs will run again: %w", cause)
	}
	if s.chores.noted.Load() {
		_ = s.engine.ApplyNotes(s.calls, s.cause) // Another worker applies those that are left.
	}
	return nil
}

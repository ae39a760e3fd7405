package queue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue/combine"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	// linger is how long cancelled handlers get to return at the end of the grace.
	linger = time.Second
	// farewell is how long the store gets, from the end of the grace, to take the last outcomes.
	farewell = 3 * time.Second
)

// shift is one Run of a worker. One goroutine owns it and talks to the store; handlers run on
// their own goroutines and hand their outcomes back, so no handler can hold up a renewal.
type shift struct {
	q       *Queue
	cfg     WorkerConfig
	runners map[string]*work.Runner[[]byte]
	kinds   []string

	stop     context.Context // Ends when no more jobs may start.
	handlers context.Context // Ends after the grace.
	calls    context.Context // Ends when the store has had its last chance.

	line     line
	running  map[*execution]struct{}
	outcomes []Outcome
	hungry   bool // Whether the store may have jobs for this worker.
	renewAt  time.Time
	dueAt    time.Time // Zero if no job is coming.
	notes    noteBook
	weigher  weigher

	onIdle      func() // If set, called once no job runs and none can start.
	lastNextDue time.Duration

	starting        chan *execution // Feeds the spare goroutines.
	spareGoroutines int

	busy    atomic.Bool // Whether the store thinks that this worker holds jobs.
	contact contact

	woken       chan struct{}
	pollDue     chan struct{} // From a [Watcher].
	choresWoken chan struct{}
	finished    chan struct{}
	mu          sync.Mutex
	done        []*execution
}

func newShift(w *Worker, runners map[string]*work.Runner[[]byte]) *shift {
	return &shift{
		q: w.q, cfg: w.cfg, runners: runners, kinds: slices.Sorted(maps.Keys(runners)),
		line: newLine(), running: map[*execution]struct{}{}, starting: make(chan *execution, w.cfg.Slots),
		woken: make(chan struct{}, 1), finished: make(chan struct{}, 1), choresWoken: make(chan struct{}, 1),
		pollDue: make(chan struct{}, 1), weigher: newWeigher(w.cfg.Queues, w.cfg.Weights),
	}
}

func (s *shift) run(ctx context.Context) error {
	defer s.enlist()()
	defer close(s.starting)
	defer s.q.observeDepth()()
	defer s.notes.close()
	handlers, endGrace := work.WithGrace(ctx, s.cfg.Grace)
	defer endGrace()
	calls, endCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer endCalls()
	s.stop, s.handlers, s.calls = ctx, handlers, calls

	chores, endChores := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer endCalls()
	defer endChores()
	helpers.Go(func() { s.doChores(chores) })
	lingerOver := make(chan struct{})
	helpers.Go(func() {
		<-chores.Done()
		if !s.busy.Load() {
			endGrace() // An idle worker does not spend its grace on a silent database.
		}
		select {
		case <-handlers.Done():
			_ = work.Sleep(calls, linger)
			close(lingerOver)
			_ = work.Sleep(calls, farewell-linger)
			endCalls()
		case <-calls.Done():
		}
	})

	var ticks <-chan time.Time
	if watcher, ok := s.q.store.(Watcher); ok {
		helpers.Go(func() { watcher.Watch(calls, s.q.cfg.Prefix, s.cfg.PollInterval, func() { signal(s.pollDue) }) })
	} else {
		ticks = time.Tick(s.cfg.PollInterval)
	}

	s.work(ticks, lingerOver)
	return s.leave()
}

// enlist lets enqueues wake the shift, until the returned function is called.
func (s *shift) enlist() (delist func()) {
	s.q.mu.Lock()
	defer s.q.mu.Unlock()
	s.q.shifts = append(s.q.shifts, s)
	return func() {
		s.q.mu.Lock()
		defer s.q.mu.Unlock()
		s.q.shifts = slices.DeleteFunc(s.q.shifts, func(other *shift) bool { return other == s })
	}
}

func (s *shift) stopping() bool { return s.stop.Err() != nil }

func (s *shift) freeSlots() int {
	if s.stopping() {
		return 0
	}
	return s.cfg.Slots - len(s.running)
}

// work exchanges with the store until the shift is stopping and no job runs.
func (s *shift) work(ticks <-chan time.Time, lingerOver <-chan struct{}) {
	alarm := time.NewTimer(s.cfg.Lease)
	defer alarm.Stop()
	stop := s.stop.Done()

	for s.collect(); !s.stopping() || len(s.running) > 0; s.collect() {
		now := time.Now()
		if !s.dueAt.IsZero() && !now.Before(s.dueAt) {
			s.hungry, s.dueAt = true, time.Time{}
		}
		next := s.nextExchange(now)
		if !next.After(now) {
			_ = s.exchange(false) // A failure is logged, and sets the time of the next try.
			combine.Gather(len(s.running), s.countDone)
			continue
		}
		if s.onIdle != nil && len(s.running) == 0 && s.line.failures == 0 {
			s.onIdle()
		}
		alarm.Reset(next.Sub(now))
		select {
		case <-alarm.C:
		case <-s.finished:
		case <-s.woken:
			s.hungry = true
		case <-ticks:
			s.poll()
		case <-s.pollDue:
			s.poll()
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
	case s.line.failures > 0:
		return s.line.retryAt
	case len(s.outcomes) > 0, s.hungry && s.freeSlots() > 0, s.contact.wanted():
		return now
	}
	next := s.renewAt
	for _, at := range [...]time.Time{s.dueAt, s.notes.dueAt()} {
		if !at.IsZero() && at.Before(next) {
			next = at
		}
	}
	return next
}

// poll asks whether there are jobs to claim, or running ones that have been cancelled.
func (s *shift) poll() {
	if s.line.failures > 0 {
		return
	}
	ctx, cancel := context.WithDeadline(s.calls, s.renewAt)
	defer cancel()
	pending, err := s.q.store.Pending(ctx, s.q.cfg.Prefix, s.line.worker, s.demand(!s.q.suspectRunning.Load()))
	if pending || err != nil { // An exchange reports the error, and backs off.
		s.renewAt = time.Time{}
	}
}

func (s *shift) demand(suspect bool) Demand {
	return Demand{Slots: s.freeSlots(), Queues: s.cfg.Queues, Kinds: s.kinds, Suspect: suspect}
}

// handBack passes a finished execution to the shift's goroutine.
func (s *shift) handBack(e *execution) {
	s.mu.Lock()
	s.done = append(s.done, e)
	s.mu.Unlock()
	signal(s.finished)
}

func (s *shift) countDone() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.done)
}

// collect frees the slots of finished executions and queues their outcomes.
func (s *shift) collect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.done {
		delete(s.running, e)
		if e.returned {
			s.spareGoroutines++
		}
		if e.claim.suspect() {
			s.q.suspectRunning.Store(false)
		}
		if e.worker == s.line.worker && !e.completed.Load() {
			s.outcomes = append(s.outcomes, e.outcome)
		}
		s.hungry = true
	}
	clear(s.done)
	s.done = s.done[:0]
}

// leave stores the last outcomes and removes the worker from the store.
func (s *shift) leave() error {
	for s.line.unconfirmed != nil || s.line.number > 0 {
		// With no outcome at stake, one try is enough: the worker's row runs out by itself.
		optional := s.line.unconfirmed == nil && len(s.outcomes) == 0 && s.notes.dueAt().IsZero()
		err := s.exchange(true)
		if err == nil || !optional && work.Sleep(s.calls, time.Until(s.line.retryAt)) == nil {
			continue
		}
		s.returnSuspectSlot(s.line.unconfirmed)
		if optional || !s.busy.Load() {
			return nil
		}
		return fmt.Errorf("queue: worker: the last outcomes were not stored, so their jobs will run again: %w", err)
	}
	return nil
}

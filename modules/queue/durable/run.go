// Package durable runs the steps of a flow inside a queue's worker. Programs do not use it:
// module flow is its typed face, and documents what each call promises.
package durable

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work"
)

// Run is one pass of a handler through its flow, from the top. It is safe for concurrent use.
type Run struct {
	e       *worker.Execution
	undoing bool // The pass only serves to find the compensations.
	crashes Crashes

	load     sync.Once
	loadErr  error
	loadedAt time.Time // On the database's clock.
	calls    sync.WaitGroup

	mu            sync.Mutex
	row           *driver.Job // The job's row as it was last seen.
	round         int
	steps         map[string]*journal.Step // Those that are stored.
	used          map[string]bool          // The names that this pass has come to.
	added         int                      // The used names that were not stored at first,
	loaded        int                      // and the names that were.
	bytes         int                      // Those of all results.
	order         int                      // The latest of any step's Began and Ended.
	latest        string                   // The latest function or child that this pass has returned from with success.
	compensations map[string]compensation
	armed         bool
	sureUntil     time.Time // Until then the latest write is proof enough of the lease.
	away          bool      // The engine may be holding its next commit for this flow.

	halt      error // If it is set, no further step runs.
	fault     error // Why the attempt has failed, whatever the handler returns.
	crashed   bool
	end       rules.FlowEnd
	closed    bool // The handler has returned.
	concluded bool
}

// Begin returns the run of the handler that received ctx. The caller's name is for the error.
func Begin(ctx context.Context, caller string) (*Run, error) {
	e := worker.Current(ctx)
	switch {
	case worker.CurrentCall(ctx) != nil && (e == nil || e.Grouped()):
		return nil, work.Permanent(fmt.Errorf("flow: %s cannot be used under HandleMany; handle this kind with Handle", caller))
	case e == nil:
		return nil, fmt.Errorf("flow: %s needs the context of a queue handler", caller)
	case ctx.Value(identityKey{}) != nil:
		return nil, work.Permanent(fmt.Errorf("flow: %s was called inside a step, which does not run again; move it out", caller))
	case e.Completes():
		return nil, work.Permanent(fmt.Errorf("flow: %s came inside or after queue.Complete, which ends the job", caller))
	}
	r := runOf(e)
	r.load.Do(func() { r.loadErr = r.readJournal(ctx) })
	if r.loadErr != nil {
		return nil, r.fail(fmt.Errorf("flow: read the job's steps: %w", r.loadErr))
	}
	return r, nil
}

func runOf(e *worker.Execution) *Run {
	r, _ := e.Flow(func() worker.Flow {
		return &Run{e: e, row: e.Claim().Row, armed: e.Claim().Armed, sureUntil: e.FirstRenewal()}
	}).(*Run)
	return r
}

func (r *Run) readJournal(ctx context.Context) error {
	claim := r.e.Claim()
	links, err := rules.DecodeLinks(claim.Row)
	if err != nil {
		return err
	}
	var stored []journal.Step
	if links.Flow.Journal {
		store := r.e.Engine()
		rows, err := store.Read(r.e.Calls(), store.Store, &driver.Query{Ranges: []driver.RangeQuery{rules.Steps(claim.Job)}})
		if err != nil {
			return err
		}
		stored, err = rules.DecodeSteps(rows.Ranges[0])
		if err != nil {
			return err
		}
		r.loadedAt = rows.Now.UTC()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps, r.used = make(map[string]*journal.Step, len(stored)), map[string]bool{}
	r.loaded, r.round, r.undoing = len(stored), links.Flow.Round, links.Flow.Ending != 0
	r.crashes, _ = ctx.Value(crashesKey{}).(Crashes)
	for _, step := range stored {
		r.steps[step.Name] = &step
		r.bytes += len(step.Result)
		r.order = max(r.order, step.Began, step.Ended)
	}
	return nil
}

// stored returns a copy of a step that is stored. The caller holds the lock, unless no step can be running.
func (r *Run) stored(name string) (_ journal.Step, exists bool) {
	if step := r.steps[name]; step != nil {
		return *step, true
	}
	return journal.Step{}, false
}

// enter takes a name for this pass, and returns its stored step, or a new one that has no State.
// Unless it returns an error, the caller must call r.calls.Done.
func (r *Run) enter(name string, kind journal.Kind) (journal.Step, error) {
	if err := journal.CheckName(name); err != nil {
		return journal.Step{}, misuse(name, "%w: %w", queue.ErrInvalidName, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	step, stored := r.stored(name)
	switch {
	case r.closed:
		return step, misuse(name, "it came after the handler had returned; wait for the goroutines that run steps")
	case r.used[name]:
		return step, misuse(name, "the name is used twice in one run; give each step its own, as by adding the index of a loop")
	case stored && step.Kind != kind:
		return step, fmt.Errorf("flow: step %q was stored as a %s and is now a %s; give the new one another name", name, step.Kind, kind)
	case !stored && r.loaded+r.added >= journal.MaxSteps:
		return step, misuse(name, "a flow of more than %d steps is %w; go on in a new job", journal.MaxSteps, queue.ErrTooLarge)
	}
	if !stored {
		r.added++
		r.order++
		step = journal.Step{Name: name, Kind: kind, Began: r.order}
	}
	r.used[name] = true
	r.calls.Add(1)
	return step, nil
}

// mayAdvance returns nil if a step that has no outcome yet may go ahead.
func (r *Run) mayAdvance(ctx context.Context, step *journal.Step) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.undoing {
		r.halt = cmp.Or(r.halt, rules.ErrUndoing)
	}
	if r.halt != nil {
		return r.halt
	}
	if cause := context.Cause(ctx); cause != nil {
		return fmt.Errorf("flow: step %q did not start: %w", step.Name, cause)
	}
	return nil
}

// tick returns the next number in the order of the flow's starts and ends.
func (r *Run) tick() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.order++
	return r.order
}

// write stores what a rule decides for the running job, in a commit that it shares with other flows.
// It outlasts the handler's context, so that what a step has done is kept at a shutdown or a cancellation.
func (r *Run) write(bytes int, rule func(*rules.Unit, *rules.Job) error) error {
	r.mu.Lock()
	share := &engine.Share{Known: r.row, Bytes: bytes}
	r.comeBack()
	r.mu.Unlock()

	var job *rules.Job
	var row *driver.Job
	var undoing bool
	share.Rule = func(u *rules.Unit) (err error) {
		job, err = u.Holding(&r.e.Claim().Hold)
		if err != nil {
			return err
		}
		return rule(u, job)
	}
	share.Then = func(u *rules.Unit) { row, undoing = u.RowAfter(job), u.Undoing(job) }
	began := time.Now()
	if err := r.e.Engine().Commit(r.e.Calls(), share); err != nil {
		return err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.row, r.away, r.sureUntil = row, true, began.Add(r.e.Config().Lease/3)
	if undoing {
		r.halt = cmp.Or(r.halt, rules.ErrUndoing)
	}
	return nil
}

// comeBack tells the engine that its next commit need not wait for this flow any longer. The caller holds the lock.
func (r *Run) comeBack() {
	if r.away {
		r.away = false
		r.e.Engine().FlowIsBack()
	}
}

// arm tells the store that a function is about to run, unless the claim has done that. It does so again after a long pause,
// so that a process which was frozen finds out that it has lost the job before it runs anything.
func (r *Run) arm(name string) error {
	r.mu.Lock()
	fresh := r.armed && time.Now().Before(r.sureUntil)
	r.mu.Unlock()
	if fresh {
		return nil
	}
	err := r.write(0, func(u *rules.Unit, job *rules.Job) error {
		u.Arm(job)
		return nil
	})
	if err != nil {
		return r.fail(fmt.Errorf("flow: step %q did not start: %w", name, err))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.armed = true
	return nil
}

// remember takes in a step that has been stored. Other goroutines may read it from then on, until the handler returns.
func (r *Run) remember(step *journal.Step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, known := r.steps[step.Name]
	r.steps[step.Name] = step
	r.bytes += len(step.Result)
	r.end.Progressed = r.end.Progressed || step.State == journal.Succeeded || step.Kind == journal.Child && !known
}

// passed notes that the handler is past a step which a compensation may take back.
func (r *Run) passed(step *journal.Step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latest = step.Name
}

// notStored fails the attempt, since the store may or may not have a step.
func (r *Run) notStored(name string, err error) error {
	return r.fail(fmt.Errorf("flow: store step %q: %w", name, err))
}

// fail makes the attempt fail, even if the handler swallows the error that this returns.
func (r *Run) fail(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault, r.halt, r.end.Unsure = cmp.Or(r.fault, err), cmp.Or(r.halt, err), true
	return err
}

// suspend makes the job sleep once its handler has returned. A zero due time is never reached.
func (r *Run) suspend(due time.Time, listening bool) error {
	until := driver.TimeOf(due)
	if due.IsZero() {
		until = r.e.Claim().StartedAt.Add(rules.Forever)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end.Due = min(until, cmp.Or(r.end.Due, until))
	r.end.Listening = r.end.Listening || listening
	r.halt = cmp.Or(r.halt, ErrSuspended)
	return ErrSuspended
}

// Halted implements [worker.Flow].
func (r *Run) Halted() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.halt
}

// Progressed implements [worker.Flow].
func (r *Run) Progressed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.end.Progressed
}

// Conclude implements [worker.Flow]. It waits for the steps that are still running.
func (r *Run) Conclude(ctx context.Context, err error) error {
	r.mu.Lock()
	r.closed = true
	r.comeBack()
	r.mu.Unlock()
	r.calls.Wait()

	switch halt := r.Halted(); {
	case r.crashed:
		err = ErrCrashed
	case r.undoing:
		err = r.undoAll(ctx, err)
	case r.fault != nil:
		err = r.fault
	case errors.Is(halt, ErrSuspended):
		err = work.Snooze(0) // The outcome says until when.
	case err != nil:
		err = r.markCause(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, snoozed := work.SnoozeDelay(err); !snoozed {
		r.end.Due = 0
	}
	r.concluded = true
	return err
}

// markCause has a retry run the failed step that the handler's error comes from, whatever steps ran after it.
func (r *Run) markCause(err error) error {
	failed, found := errors.AsType[*StepError](err)
	if !found {
		return err
	}
	step, _ := r.stored(failed.Step)
	if step.State != journal.Failed || step.RunsOnRetry {
		return err
	}
	step.RunsOnRetry = true
	return cmp.Or(r.store(&step), err)
}

// store writes a step as it is.
func (r *Run) store(step *journal.Step) error {
	err := r.write(len(step.Result), func(u *rules.Unit, job *rules.Job) error {
		u.StoreStep(job, step)
		return nil
	})
	if err != nil {
		return r.notStored(step.Name, err)
	}
	r.remember(step)
	return nil
}

// Amend implements [worker.Flow].
func (r *Run) Amend(outcome *rules.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.crashed:
		*outcome = rules.Outcome{Claim: outcome.Claim, State: driver.Ready, Crashed: true, Refund: true}
	case r.concluded:
		r.end.Row = r.row
		outcome.Flow = &r.end
	default: // The handler is calling Complete, is stuck, or has ended its goroutine.
		outcome.Flow = &rules.FlowEnd{Row: r.row, Unsure: true}
	}
}

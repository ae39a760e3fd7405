package worker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// Execution is one attempt at one job, from its claim to its outcome.
type Execution struct {
	shift  *shift
	claim  *rules.Claim
	ctx    context.Context
	cancel context.CancelCauseFunc
	group  *group // Set if its handler takes many jobs at once.

	completion

	result       atomic.Pointer[[]byte]
	reported     atomic.Bool // It has given the reporter something.
	checkpointed atomic.Bool
	revoked      atomic.Bool // Its context has been ended because the job may no longer be this worker's.

	flow    atomic.Pointer[Flow] // Nil unless the handler uses durable steps.
	renewAt time.Time            // When the lease was due for renewal, at the claim.

	watchdog atomic.Pointer[time.Timer]
	settled  atomic.Bool
	outcome  rules.Outcome
	returned bool // Its goroutine is free for another job.
}

type executionKey struct{}

// Current returns the execution whose handler received ctx, or nil.
func Current(ctx context.Context) *Execution {
	e, _ := ctx.Value(executionKey{}).(*Execution)
	return e
}

// Running returns the execution that ctx belongs to, while it still may write. The caller's name is for the error.
func Running(ctx context.Context, caller string) (*Execution, error) {
	e := Current(ctx)
	switch {
	case e == nil && CurrentCall(ctx) != nil:
		return nil, fmt.Errorf("queue: in a handler of many jobs, %s needs the context of one; get it from queue.Item", caller)
	case e == nil:
		return nil, fmt.Errorf("queue: %s needs the context of a queue handler", caller)
	case e.settled.Load():
		return nil, fmt.Errorf("queue: %s came after the attempt had ended: %w", caller, rules.ErrLeaseLost)
	}
	return e, nil
}

// Claim returns the job that is being run.
func (e *Execution) Claim() *rules.Claim { return e.claim }

// Engine returns the engine of the job's queue.
func (e *Execution) Engine() *engine.Engine { return e.shift.engine }

// Config returns the settings of the job's worker.
func (e *Execution) Config() *Config { return &e.shift.cfg }

// Log returns the worker's logger, with what identifies the job.
func (e *Execution) Log() *slog.Logger {
	return e.shift.log.With("job", e.claim.Job.String(), "kind", e.claim.Kind)
}

func (s *shift) start(claim *rules.Claim) {
	e := &Execution{shift: s, claim: claim, renewAt: s.renewAt}
	ctx, cancel := context.WithCancelCause(s.handlers)
	e.ctx, e.cancel = context.WithValue(ctx, executionKey{}, e), cancel
	s.mu.Lock()
	s.running[e] = struct{}{}
	s.mu.Unlock()
	if s.idle != nil {
		s.idle.swept = false
	}
	if many := s.cfg.Many[claim.Kind]; many != nil {
		s.gather(e, many)
		return
	}
	if s.spareGoroutines > 0 {
		s.spareGoroutines--
		s.starting <- e
		return
	}
	go s.serve(e)
}

// serve runs a job and stays for later ones, since growing a fresh stack costs more than a small job.
func (s *shift) serve(e *Execution) {
	for e != nil && e.run() {
		e = <-s.starting
	}
}

// run reports whether the handler returned before the shift gave up on it.
func (e *Execution) run() (inTime bool) {
	runner := e.runner()
	if timeout := runner.Policy().Timeout; timeout > 0 {
		e.watch(timeout, work.ErrTimeout)
	}
	e.shift.cfg.Metrics.recordWait(e.ctx, e.shift.engine.Prefix, e.claim)

	var result work.Result
	returned := false
	defer func() { // This also runs if the handler ends the goroutine.
		if e.reported.Load() {
			e.shift.reporter.flush(e)
		}
		inTime = e.settle(e.outcomeOf(result), returned)
	}()
	ctx := continueTrace(e.ctx, rules.DecodeMeta(e.claim.Row.Meta))
	runner.AttemptInline(ctx, e.claim.Row.Payload, e.claim.Attempt(), func(ended work.Result) { result = ended })
	returned = true
	return
}

func (e *Execution) runner() *work.Runner[[]byte] {
	return e.shift.cfg.Runners[e.claim.Kind].WithMaxAttempts(e.claim.Row.MaxAttempts)
}

func (e *Execution) outcomeOf(result work.Result) rules.Outcome {
	cfg := &e.shift.cfg
	outcome := rules.Outcome{Claim: e.claim, Delay: result.Delay, Checkpointed: e.checkpointed.Load(), HookAttempts: cfg.HookAttempts}
	switch result.Verdict {
	case work.Succeeded:
		outcome.State = driver.Succeeded
		if data := e.result.Load(); data != nil {
			outcome.Result = *data
		}
	case work.Interrupted:
		outcome.State, outcome.Refund = driver.Ready, true
	case work.Snoozed:
		outcome.State, outcome.Refund = driver.Scheduled, true
	case work.Retry, work.Failed:
		outcome.State = driver.Scheduled
		if result.Verdict == work.Failed {
			outcome.State = driver.Failed
		}
		outcome.Error = cmp.Or(cfg.Telemetry.ErrorText(result.Err), "(an error with no text)")
		outcome.Stack = redact.Cut(work.Stack(result.Err), work.MaxErrorText)
	}
	return e.amended(outcome)
}

// settle gives the execution its outcome and frees its slot. Only the first call counts.
func (e *Execution) settle(outcome rules.Outcome, returned bool) bool {
	if !e.settled.CompareAndSwap(false, true) {
		return false
	}
	e.stopWatching()
	e.cancel(nil)
	e.outcome, e.returned = outcome, returned
	e.shift.handBack(e)
	return true
}

// revoke cancels a handler whose job may no longer be this worker's, and reports whether that is news.
func (e *Execution) revoke(cause error) bool {
	if e.completed.Load() || !e.revoked.CompareAndSwap(false, true) {
		return false
	}
	e.cancel(cause)
	e.watch(0, cause)
	return true
}

// watch guards against a handler that does not return after its context ends, which it does
// in the given time and for the given cause. The handler is reported a moment later, and left
// behind after one more lease, since Go cannot stop a goroutine.
func (e *Execution) watch(in time.Duration, cause error) {
	e.arm(min(in, rules.Forever)+linger, func() {
		e.Log().Warn("the job is stuck: its handler ignores that its context has ended", "cause", cause)
		e.arm(e.shift.cfg.Lease, func() {
			stuck := fmt.Errorf("the handler is stuck and was left behind: %w", cause)
			result := e.runner().Policy().Decide(Recount(e.ctx, e.claim.Attempt()), stuck)
			if e.settle(e.outcomeOf(result), false) {
				e.Log().Error("the job is stuck: its slot is freed and its handler is left behind", "cause", cause)
			}
		})
	})
}

func (e *Execution) arm(in time.Duration, fire func()) {
	previous := e.watchdog.Swap(time.AfterFunc(in, func() {
		if !e.settled.Load() {
			fire()
		}
	}))
	if previous != nil {
		previous.Stop()
	}
}

// abandonAtShutdown releases the job of a handler that outlasts the grace. The job is held back for
// one lease, which gives this process time to exit before it runs elsewhere.
func (e *Execution) abandonAtShutdown() {
	if e.settle(e.amended(rules.Outcome{Claim: e.claim, State: driver.Scheduled, Delay: e.shift.cfg.Lease, Refund: true}), false) {
		e.Log().Error("the job is stuck at shutdown: it is released and its handler is left behind")
	}
}

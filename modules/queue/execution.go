package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// execution is one attempt at one job, from its claim to its outcome.
type execution struct {
	shift  *shift
	worker WorkerID
	claim  *Claim
	ctx    context.Context
	cancel context.CancelCauseFunc

	completing  atomic.Bool           // Complete is running.
	completed   atomic.Bool           // Complete has stored the success.
	completeErr atomic.Pointer[error] // Why the latest Complete was rolled back.

	result  atomic.Pointer[[]byte]
	revoked atomic.Pointer[error] // Why the job is no longer this worker's.

	watchdog atomic.Pointer[time.Timer]
	settled  atomic.Bool
	outcome  Outcome
	returned bool // Its goroutine is free for another job.
}

type executionKey struct{}

func current(ctx context.Context) *execution {
	e, _ := ctx.Value(executionKey{}).(*execution)
	return e
}

// Info describes the job that a handler is running.
type Info struct {
	ID                   ID
	Kind, Queue          string
	Attempt, MaxAttempts int
	Recurring            string    // The name of the recurring job that it is a run of, if any,
	Tick                 time.Time // and the time that the run is for.
}

// Current returns the job whose handler received ctx, or false outside a handler.
func Current(ctx context.Context) (Info, bool) {
	e := current(ctx)
	if e == nil {
		return Info{}, false
	}
	c, m := e.claim, decodeMeta(e.claim.Meta)
	return Info{ID: c.Job, Kind: c.Kind, Queue: c.Queue, Attempt: c.Attempt, MaxAttempts: c.MaxAttempts, Recurring: m.Recurring, Tick: m.Tick}, true
}

func describe(ctx context.Context) []slog.Attr {
	job, _ := Current(ctx)
	return []slog.Attr{slog.String("job", job.ID.String()), slog.String("queue", job.Queue)}
}

func (e *execution) log() *slog.Logger {
	return e.shift.q.log.With("job", e.claim.Job.String(), "kind", e.claim.Kind)
}

func (s *shift) start(claim *Claim) {
	e := &execution{shift: s, worker: s.line.worker, claim: claim}
	s.running[e] = struct{}{}
	ctx, cancel := context.WithCancelCause(s.handlers)
	e.ctx, e.cancel = context.WithValue(ctx, executionKey{}, e), cancel
	if s.spareGoroutines > 0 {
		s.spareGoroutines--
		s.starting <- e
		return
	}
	// A goroutine stays for later jobs, since growing a fresh stack costs more than a small job.
	go func() {
		for e != nil && e.run() {
			e = <-s.starting
		}
	}()
}

var errGoexit = errors.New("the handler's goroutine exited without returning")

// run reports whether the handler returned before the shift gave up on it.
func (e *execution) run() bool {
	runner := e.runner()
	if timeout := runner.Policy().Timeout; timeout > 0 {
		e.watch(timeout, work.ErrTimeout)
	}
	returned := false
	defer func() {
		if !returned {
			e.fail(errGoexit)
		}
	}()
	e.shift.q.metrics.recordWait(e.ctx, e.shift.q.cfg.Prefix, e.claim)
	result := runner.Attempt(decodeMeta(e.claim.Meta).continueTrace(e.ctx), e.claim.Payload, e.claim.Attempt)
	returned = true
	return e.settle(e.outcomeOf(result), true)
}

// fail ends an attempt whose handler has not returned.
func (e *execution) fail(err error) bool {
	return e.settle(e.outcomeOf(e.runner().Policy().Decide(e.claim.Attempt, err)), false)
}

func (e *execution) runner() *work.Runner[[]byte] {
	return e.shift.runners[e.claim.Kind].WithMaxAttempts(e.claim.MaxAttempts)
}

func (e *execution) outcomeOf(result work.Result) Outcome {
	outcome := Outcome{Lease: e.claim.Lease, Delay: result.Delay, Memo: e.claim.Memo}
	switch result.Verdict {
	case work.Succeeded:
		outcome.State, outcome.Result = Succeeded, e.storedResult()
	case work.Interrupted:
		outcome.State, outcome.Refund = Ready, true
	case work.Snoozed:
		outcome.State, outcome.Refund = Scheduled, true
	case work.Retry, work.Failed:
		outcome.State = Scheduled
		outcome.Error = cmp.Or(e.shift.q.cfg.Telemetry.ErrorText(result.Err), "(an error with no text)")
		outcome.Stack = redact.Cut(work.Stack(result.Err), work.MaxErrorText)
		if result.Verdict == work.Failed {
			outcome.fail(e.claim.Kind)
		}
	}
	return outcome
}

// settle gives the execution its outcome and frees its slot. Only the first call counts.
func (e *execution) settle(outcome Outcome, returned bool) bool {
	if !e.settled.CompareAndSwap(false, true) {
		return false
	}
	if watchdog := e.watchdog.Load(); watchdog != nil {
		watchdog.Stop()
	}
	e.cancel(nil)
	if outcome.State == Failed && e.revoked.Load() == nil {
		e.shift.q.armOnFailed(e.shift.calls, e.claim)
	}
	e.outcome, e.returned = outcome, returned
	e.shift.handBack(e)
	return true
}

// revoke cancels a handler whose job is no longer this worker's.
func (e *execution) revoke(cause error) {
	if e.revoked.CompareAndSwap(nil, &cause) {
		e.cancel(cause)
		e.watch(0, cause)
	}
}

// watch guards against a handler that does not return after its context ends, which it does
// in the given time and for the given cause. The handler is reported a moment later, and left
// behind after one more lease, since Go cannot stop a goroutine.
func (e *execution) watch(in time.Duration, cause error) {
	e.arm(in+linger, func() {
		e.log().Warn("the job is stuck: its handler ignores that its context has ended", "cause", cause)
		e.arm(e.shift.cfg.Lease, func() {
			if e.fail(fmt.Errorf("the handler is stuck and was left behind: %w", cause)) {
				e.log().Error("the job is stuck: its slot is freed and its handler is left behind", "cause", cause)
			}
		})
	})
}

func (e *execution) arm(in time.Duration, fire func()) {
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
func (e *execution) abandonAtShutdown() {
	if e.settle(Outcome{Lease: e.claim.Lease, State: Scheduled, Delay: e.shift.cfg.Lease, Refund: true}, false) {
		e.log().Error("the job is stuck at shutdown: it is released and its handler is left behind")
	}
}

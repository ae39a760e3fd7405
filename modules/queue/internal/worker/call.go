package worker

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/jobmill/jobmill/modules/work"
)

// Call is one call of a handler that takes many jobs.
type Call struct {
	shift *shift
	size  int

	mu       sync.Mutex
	items    []*Execution // The jobs whose payloads the handler has, in the same order.
	failures map[*Execution]error

	completion
}

type callKey struct{}

// CurrentCall returns the call whose handler received ctx, or nil.
func CurrentCall(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// DescribeCall returns what identifies a call in logs and spans.
func DescribeCall(ctx context.Context) []slog.Attr {
	return []slog.Attr{slog.Int("jobs", CurrentCall(ctx).size)}
}

// Sift fails each job for which check fails, and takes it out of the call.
func (c *Call) Sift(check func(*Execution) error) {
	c.items = slices.DeleteFunc(c.items, func(e *Execution) bool {
		err := work.Recover(func() error { return check(e) })
		if err != nil {
			c.failures[e] = err
		}
		return err != nil
	})
}

// Fail ends one job's attempt with err, unless that is nil.
func (c *Call) Fail(index int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if item := c.items[index]; err != nil {
		c.failures[item] = work.Safe(err)
	}
}

// Item returns ctx as the context of one job.
func (c *Call) Item(ctx context.Context, index int) context.Context {
	return context.WithValue(ctx, executionKey{}, c.items[index])
}

// sound returns the jobs that have not failed by themselves.
func (c *Call) sound() []*Execution {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.items), func(e *Execution) bool { return c.failures[e] != nil })
}

// Conclude returns the error of a call whose handler has returned err.
func (c *Call) Conclude(err error) error {
	log := func() *slog.Logger { return c.shift.log.With("kind", c.items[0].claim.Kind, "jobs", c.size) }
	return c.reconcile(err, log, &c.shift.cfg.Telemetry)
}

func (g *group) run() {
	for _, e := range g.jobs {
		e.shift.cfg.Metrics.recordWait(e.ctx, e.shift.engine.Prefix, e.claim)
	}
	g.deliver(g.jobs)
}

// deliver calls the handler for some jobs, and gives each its outcome. If the call fails, it tries each half.
func (g *group) deliver(jobs []*Execution) (goOn bool) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(e *Execution) bool {
		ended := e.ctx.Err() != nil
		if ended {
			e.end(work.Result{Verdict: work.Interrupted})
		}
		return ended
	})
	if len(jobs) == 0 {
		return true
	}
	call := &Call{shift: jobs[0].shift, size: len(jobs), items: slices.Clone(jobs), failures: map[*Execution]error{}}
	result := g.attempt(call, jobs)

	sound := call.sound()
	for _, e := range jobs {
		if err := call.failureOf(e); err != nil {
			e.endWith(err)
		}
	}
	failed := result.Verdict == work.Retry || result.Verdict == work.Failed
	if failed && len(sound) > 1 {
		return work.InHalves(sound, g.deliver)
	}
	for _, e := range sound {
		if failed {
			e.end(e.runner().Policy().Decide(e.claim.Attempt(), result.Err))
		} else {
			e.end(result)
		}
	}
	return true
}

func (c *Call) failureOf(e *Execution) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failures[e]
}

// attempt makes one call, whose context ends with that of any of its jobs.
func (g *group) attempt(call *Call, jobs []*Execution) work.Result {
	ctx, cancel := context.WithCancelCause(context.WithValue(call.shift.handlers, callKey{}, call))
	defer cancel(nil)
	timeout := g.many.Runner.Policy().Timeout
	for _, e := range jobs {
		defer context.AfterFunc(e.ctx, func() { cancel(context.Cause(e.ctx)) })()
		if timeout > 0 {
			e.watch(timeout, work.ErrTimeout)
			defer e.stopWatching()
		}
	}
	first := jobs[0].claim
	return g.many.Runner.WithMaxAttempts(first.Row.MaxAttempts).Attempt(ctx, call, first.Attempt())
}

// endWith ends the attempt of a job that has failed by itself, which the call's own log does not show.
func (e *Execution) endWith(err error) {
	result := e.runner().Policy().Decide(e.claim.Attempt(), err)
	if result.Verdict != work.Snoozed {
		e.Log().Warn("a job failed within its call", "attempt", e.claim.Attempt(), e.shift.cfg.Telemetry.ErrorAttr(err))
	}
	e.end(result)
}

func (e *Execution) end(result work.Result) {
	if e.reported.Load() {
		e.shift.reporter.flush(e)
	}
	e.settle(e.outcomeOf(result), false)
}

func (e *Execution) stopWatching() {
	if watchdog := e.watchdog.Load(); watchdog != nil {
		watchdog.Stop()
	}
}

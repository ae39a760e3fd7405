package worker

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

// Flow is the part that durable steps play in an attempt. An attempt has one from its first step on.
type Flow interface {
	// Halted returns why the job must not succeed in this attempt, or nil.
	Halted() error
	// Progressed reports whether a step has succeeded in this attempt.
	Progressed() bool
	// Conclude is called once the handler has returned, and gives the attempt's true error.
	Conclude(ctx context.Context, err error) error
	// Amend adds to the attempt's outcome.
	Amend(outcome *rules.Outcome)
}

// Flow returns the attempt's flow. If it has none yet, it gets the one that begin makes.
func (e *Execution) Flow(begin func() Flow) Flow {
	if e.flow.Load() == nil {
		e.shift.flowKinds.add(e.claim.Kind)
		flow := begin()
		e.flow.CompareAndSwap(nil, &flow)
	}
	return *e.flow.Load()
}

// flowKinds is the kinds whose handlers have used durable steps in a shift.
type flowKinds struct{ kinds atomic.Pointer[[]string] }

func (f *flowKinds) list() []string {
	if kinds := f.kinds.Load(); kinds != nil {
		return *kinds
	}
	return nil
}

func (f *flowKinds) add(kind string) {
	for {
		before := f.kinds.Load()
		known := f.list()
		if slices.Contains(known, kind) || f.kinds.CompareAndSwap(before, new(append(slices.Clone(known), kind))) {
			return
		}
	}
}

// FirstRenewal returns the time until which the claim itself is proof of the worker's lease.
func (e *Execution) FirstRenewal() time.Time { return e.renewAt }

// Conclude returns the error of an attempt whose handler has returned err.
func (e *Execution) Conclude(ctx context.Context, err error) error {
	err = e.reconcile(err, e.Log, &e.shift.cfg.Telemetry)
	if flow := e.flow.Load(); flow != nil && !e.completed.Load() {
		return (*flow).Conclude(ctx, err)
	}
	return err
}

// Recount returns the number that the attempt which received ctx counts as: 1, if a step has succeeded in it.
func Recount(ctx context.Context, attempt int) int {
	e := Current(ctx)
	if e == nil { // It is a call with many jobs.
		return attempt
	}
	if flow := e.flow.Load(); flow != nil && (*flow).Progressed() {
		return 1
	}
	return attempt
}

// amended returns an outcome with what the attempt's flow adds to it.
func (e *Execution) amended(outcome rules.Outcome) rules.Outcome {
	flow := e.flow.Load()
	if flow == nil {
		return outcome
	}
	amended := outcome // Only this copy goes to the heap.
	(*flow).Amend(&amended)
	return amended
}

// halted returns why the job must not succeed in this attempt, or nil.
func (e *Execution) halted() error {
	if links, _ := rules.DecodeLinks(e.claim.Row); links.Flow.Ending != 0 { // Storing the outcome reports unreadable links.
		return rules.ErrUndoing
	}
	if flow := e.flow.Load(); flow != nil {
		return (*flow).Halted()
	}
	return nil
}

// Policy returns the job's own attempts, backoff and timeout.
func (e *Execution) Policy() work.Policy { return e.runner().Policy() }

// Grouped reports whether the job is one of many in a call of its handler.
func (e *Execution) Grouped() bool { return e.group != nil }

// Completes reports whether the handler has called Complete, and that has not failed.
func (e *Execution) Completes() bool { return e.completing.Load() || e.completed.Load() }

// Calls returns a context that lasts for as long as the worker may still write.
func (e *Execution) Calls() context.Context { return e.shift.calls }

type transactionKey struct{}

// InTransaction marks the context of a step that runs inside a transaction, for [InsideComplete].
func InTransaction(ctx context.Context) context.Context {
	return context.WithValue(ctx, transactionKey{}, true)
}

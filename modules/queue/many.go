package queue

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/work"
)

// maxInCall is the most jobs that one call of a handler takes.
const maxInCall = 10_000

// HandleMany makes w run up to the given number of this kind's jobs in one call of handler, which takes one slot.
// Each job still has its own attempts, and counts by itself against limits.
//
// If handler returns nil, the jobs succeed, but for those that it has passed to [FailItem]. If it fails, it is
// called again with each half of the jobs, and so on, so that only a job that fails by itself loses an attempt.
// A job whose payload does not decode fails without reaching it. One [Complete] finishes all the jobs of a call.
func (k Kind[T]) HandleMany(w *Worker, most int, handler work.Handler[[]T], options ...HandleOption) {
	name, version := k.split()
	h := w.handling(options)
	decoding := func(ctx context.Context, call *worker.Call) error {
		var payloads []T
		call.Sift(func(e *worker.Execution) error {
			payload, err := decodePayload[T](h, version, e.Claim().Row)
			if err == nil {
				payloads = append(payloads, payload)
			}
			return err
		})
		if len(payloads) == 0 {
			return nil
		}
		return call.Conclude(work.Recover(func() error { return handler(ctx, payloads) }))
	}
	cfg := w.runnerConfig(name, h)
	cfg.Describe = worker.DescribeCall
	runner, err := work.NewRunner(decoding, cfg)
	mistake := cmp.Or(err, h.checkUpgrades(version), checkRange("the number of jobs in a call", most, 1, maxInCall),
		checkRange("WaitForMore", h.gather, 0, time.Hour))
	if handler == nil {
		mistake = errors.New("it is nil")
	}
	neverCalled := func(context.Context, []byte) error { return nil } // The kind's own runner only lends its policy.
	w.register(name, neverCalled, h, &worker.Many{Most: most, Wait: h.gather, Runner: runner}, mistake)
}

// WaitForMore lets a call of [Kind.HandleMany] that is not full wait up to d for further jobs, from its first.
// Its jobs count as Running meanwhile. Without it, a call takes the jobs that are ready, and starts at once.
func WaitForMore(d time.Duration) HandleOption { return func(h *handling) { h.gather = d } }

// FailItem ends the attempt of one job in a call of [Kind.HandleMany], as if its own handler had returned err.
// The index is that of its payload. A nil error does nothing. It panics outside such a call.
func FailItem(ctx context.Context, index int, err error) { callOf(ctx).Fail(index, err) }

// Item returns a context for one job in a call of [Kind.HandleMany], with which [Current], [Log], [SetResult]
// and the like speak of that job. It panics outside such a call.
func Item(ctx context.Context, index int) context.Context { return callOf(ctx).Item(ctx, index) }

func callOf(ctx context.Context) *worker.Call {
	call := worker.CurrentCall(ctx)
	if call == nil {
		panic("queue: FailItem and Item need the context of a handler that was given to HandleMany")
	}
	return call
}

package eventhub

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// deliverAll handles what comes from events until it is time to stop. First attempts run on one goroutine, which is
// quicker than one for each. If a handler ends that goroutine, another takes over.
func (p *partition) deliverAll(events <-chan *Event) {
	for more := true; more; {
		var handling sync.WaitGroup
		handling.Go(func() {
			for more {
				next := p.collect(events)
				if next == nil || p.stopped() {
					more = false
					return
				}
				ctx := p.contextFor(next)
				p.runner.AttemptInline(ctx, next, 1, func(first work.Result) {
					more = p.settle(ctx, next, p.runner, first)
				})
			}
		})
		handling.Wait()
	}
}

func (p *partition) contextFor(events batch) context.Context {
	ctx := broker.WithDelivery(p.ctx, events)
	if len(events) > 1 {
		return ctx
	}
	return broker.ContinueTrace(ctx, events[0].Properties)
}

// deliver returns true once every event is handled or skipped, and false if it had to stop first.
func (p *partition) deliver(events batch, runner *work.Runner[batch]) bool {
	switch {
	case len(events) == 0:
		return true
	case p.stopped():
		return false
	case len(events) == 1:
		runner = p.runner
	}
	ctx := p.contextFor(events)
	return p.settle(ctx, events, runner, runner.Attempt(ctx, events, 1))
}

// settle is the rest of deliver, after a first attempt that ended with result.
func (p *partition) settle(ctx context.Context, events batch, runner *work.Runner[batch], result work.Result) bool {
	for attempt := 1; ; {
		switch {
		case result.Verdict == work.Succeeded:
			p.pass(events)
			return true
		case result.Verdict == work.Interrupted, p.ctx.Err() != nil:
			return false
		case result.Verdict == work.Failed && len(events) > 1:
			return p.split(events, result.Err)
		case result.Verdict == work.Failed:
			if p.skips(ctx, events[0], result.Err) {
				p.pass(events)
				return true
			}
			result.Delay = p.cfg.Policy.Backoff.Delay(attempt)
			p.stuck.Store(true)
			p.log().LogAttrs(ctx, slog.LevelError, "a partition is stuck until its event succeeds or OnError skips it",
				append(describe(ctx), slog.Int("attempts", attempt), slog.Duration("retry_in", result.Delay))...)
		}
		if result.Verdict != work.Snoozed {
			attempt++
		}
		_ = work.Sleep(p.taking, result.Delay) // If the sleep is cut short, the next line sees why.
		if p.stopped() {
			return false
		}
		result = runner.Attempt(ctx, events, attempt)
	}
}

// split delivers a failed batch in parts, so that OnError hears only of the events at fault.
func (p *partition) split(events batch, err error) bool {
	if spoiled, ok := errors.AsType[*spoiledBatch](err); ok {
		i := spoiled.index
		return p.deliver(events[:i:i], p.runner) && p.deliver(events[i:i+1:i+1], p.runner) &&
			p.deliver(events[i+1:], p.runner)
	}
	once := p.runner.WithMaxAttempts(1)
	return work.InHalves(events, func(half batch) bool { return p.deliver(half, once) })
}

func (p *partition) skips(ctx context.Context, event *Event, cause error) bool {
	if p.cfg.OnError == nil {
		return false
	}
	call, cancel := context.WithTimeoutCause(ctx, p.cfg.Policy.Timeout, work.ErrTimeout)
	defer cancel()
	err := work.Isolate(func() error { return p.cfg.OnError(call, event, cause) })
	switch {
	case errors.Is(err, Skip):
		p.log().LogAttrs(ctx, slog.LevelWarn, "an event was skipped", describe(ctx)...)
		return true
	case err != nil && !errors.Is(err, cause):
		p.log().LogAttrs(ctx, slog.LevelError, "OnError failed",
			append(describe(ctx), p.telemetry.ErrorAttr(err), slog.String("stack", work.Stack(err)))...)
	}
	return false
}

func (p *partition) pass(events batch) {
	last := events[len(events)-1]
	p.handled.Store(last)
	p.next.Store(last.SequenceNumber + 1)
	if p.stuck.Swap(false) {
		p.telemetry.Logger.InfoContext(p.ctx, "a partition is no longer stuck")
	}
}

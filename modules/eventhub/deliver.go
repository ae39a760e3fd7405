package eventhub

import (
	"context"
	"errors"
	"log/slog"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// deliver returns true once every event is handled or skipped, and false if it had to stop first.
func (p *partition) deliver(events batch, runner *work.Runner[batch]) bool {
	switch len(events) {
	case 0:
		return true
	case 1:
		runner = p.runner
	}
	ctx := broker.WithDelivery(p.ctx, events)
	for attempt := 1; !p.stopped(); {
		result := runner.Attempt(ctx, events, attempt)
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
		_ = work.Sleep(p.taking, result.Delay) // The loop's condition sees why it ended.
	}
	return false
}

// split delivers a failed batch in parts, so that OnError hears only of the events at fault.
func (p *partition) split(events batch, err error) bool {
	if spoiled, ok := errors.AsType[*spoiledBatch](err); ok {
		i := spoiled.index
		return p.deliver(events[:i:i], p.runner) && p.deliver(events[i:i+1:i+1], p.runner) && p.deliver(events[i+1:], p.runner)
	}
	half, once := len(events)/2, p.runner.WithMaxAttempts(1)
	return p.deliver(events[:half:half], once) && p.deliver(events[half:], once)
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
		p.log().LogAttrs(ctx, slog.LevelError, "OnError failed", append(describe(ctx), p.telemetry.ErrorAttr(err), slog.String("stack", work.Stack(err)))...)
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

package servicebus

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// These are the reasons that a dead-lettered message carries. Its description is the error, with secrets masked.
const (
	ReasonUndecodable = "UndecodableBody"
	ReasonPermanent   = "PermanentError"
	ReasonAttempts    = "MaxAttemptsExceeded"
)

const maxDescription = 4096 // This is the broker's limit.

// delivery follows one message from its arrival to its settlement.
type delivery struct {
	*run
	link     link
	received *received
	place    chan struct{}   // The semaphore of which it holds a token: window, waiting or completing.
	after    <-chan struct{} // The started of the message before it.
	started  chan struct{}
}

func (d *delivery) process() {
	defer func() { <-d.place }()
	ctx, message := d.unpack(d.handlers, d.received)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var handled atomic.Bool // From then on, a renewal may fail because the message is settled.
	stopRenewing := keepLocked(ctx, orZero(d.received.LockedUntil), d.renew, func(err error) {
		if !handled.Load() {
			d.warn(ctx, "a lock was lost, so the message will be delivered again", err)
			cancel(err)
		}
	})
	defer stopRenewing()
	how := d.handle(ctx, message)
	handled.Store(true)
	if how.complete && tryAcquire(d.completing) { // The next message need not wait for the broker's reply.
		<-d.place
		d.place = d.completing
	}
	if how == (settlement{}) && errors.Is(context.Cause(ctx), ErrLockLost) {
		return
	}
	if err := d.link.settle(d.settling, d.received, how); err != nil {
		d.warn(ctx, "a message was not settled, and may be delivered again", err)
	}
}

// unpack returns a message as its handler sees it, and the context that carries it and its sender's trace.
func (c *Consumer) unpack(ctx context.Context, m *received) (context.Context, *Message) {
	message := newMessage(c.source, m)
	message.keyedByID = c.cfg.DeduplicateByID
	return broker.WithDelivery(broker.ContinueTrace(ctx, message.Properties), message), message
}

func (d *delivery) renew(ctx context.Context) (time.Time, error) {
	err := d.link.renew(ctx, d.received)
	return orZero(d.received.LockedUntil), err
}

func (d *delivery) handle(ctx context.Context, message *Message) settlement {
	<-d.after
	mayRun := d.takeSlot(ctx)
	close(d.started)
	for ; mayRun; mayRun = d.takeSlot(ctx) {
		result := d.runner.Attempt(ctx, message, message.DeliveryCount)
		<-d.slots
		switch result.Verdict {
		case work.Succeeded:
			return settlement{complete: true}
		case work.Failed:
			return d.deadLetter(result.Err)
		case work.Retry, work.Snoozed:
			d.wait(ctx, result.Delay)
		}
		if result.Verdict != work.Snoozed {
			break
		}
	}
	return settlement{}
}

func (d *delivery) takeSlot(ctx context.Context) bool {
	if !acquire(d.running, d.slots) {
		return false
	}
	if ctx.Err() != nil {
		<-d.slots
		return false
	}
	return true
}

// wait holds the message for delay, and gives its place in the window to another as soon as it may.
func (d *delivery) wait(ctx context.Context, delay time.Duration) {
	for over := time.After(delay); ; {
		aside := d.waiting
		if d.place == d.waiting {
			aside = nil
		}
		select {
		case aside <- struct{}{}:
			<-d.place
			d.place = d.waiting
			continue
		case <-over:
		case <-ctx.Done():
		case <-d.running.Done():
		}
		return
	}
}

func (c *Consumer) deadLetter(err error) settlement {
	return settlement{reason: reasonFor(err), description: redact.Cut(c.telemetry.ErrorText(err), maxDescription)}
}

func reasonFor(err error) string {
	switch {
	case errors.As(err, new(undecodable)):
		return ReasonUndecodable
	case work.IsPermanent(err):
		return ReasonPermanent
	}
	return ReasonAttempts
}

func (c *Consumer) warn(ctx context.Context, text string, err error) {
	c.telemetry.Logger.LogAttrs(ctx, slog.LevelWarn, text, append(describe(ctx), c.telemetry.ErrorAttr(err))...)
}

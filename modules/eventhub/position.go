package eventhub

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// clockSlack is how far a hub's clock may be ahead of that of the checkpoints' storage account.
const clockSlack = 5 * time.Second

// errStale means that a position is in another stream of events than the hub now has, as after a failover or when
// the hub was made again. To go on from it would skip events.
var errStale = errors.New("the checkpoint is not from this hub's events")

// position is the last event that was handled. The zero value is before the earliest.
type position struct {
	offset      string // Empty if unknown.
	sequence    int64
	hasSequence bool
	enqueuedAt  time.Time // Zero in a checkpoint that another library wrote.
	writtenAt   time.Time // When such a checkpoint was written.

	startAt time.Time // In place of an event: the time from which events are wanted.
}

func positionOf(e *Event) position {
	return position{offset: e.Offset, sequence: e.SequenceNumber, hasSequence: true, enqueuedAt: e.EnqueuedAt}
}

func (at position) namesEvent() bool { return at.hasSequence || at.offset != "" }

// isEvent reports whether e is the event that at names, and not another with the same number.
func (at position) isEvent(e *Event) bool {
	switch {
	case at.hasSequence && at.sequence != e.SequenceNumber:
		return false
	case !at.enqueuedAt.IsZero():
		return at.enqueuedAt.Equal(e.EnqueuedAt)
	}
	return (at.offset == "" || at.offset == e.Offset) && !at.predates(e.EnqueuedAt)
}

// predates reports whether the event that at names came before t for certain.
func (at position) predates(t time.Time) bool {
	if !at.enqueuedAt.IsZero() {
		return at.enqueuedAt.Before(t)
	}
	return !at.writtenAt.IsZero() && at.writtenAt.Add(clockSlack).Before(t)
}

// refusalTime is how long the hub gets to refuse a position that is past its end.
const refusalTime = 10 * time.Second

// resume checks that a reader which was opened at a position is in the same stream. It returns the reader's first
// event if that is still to be handled, and nil if it was the position's own.
func resume(ctx context.Context, r reader, at position, lastSequence int64) (*Event, error) {
	first := ctx
	if at.hasSequence && at.sequence > lastSequence {
		// The hub should refuse this. It gets a moment, in case its figure for the end was behind.
		var cancel context.CancelFunc
		first, cancel = context.WithTimeout(ctx, refusalTime)
		defer cancel()
	}
	event, err := r.receive(first)
	switch {
	case err != nil && first.Err() != nil && ctx.Err() == nil:
		return nil, fmt.Errorf("%w: it is past the end of the partition", errStale)
	case err != nil, at.isEvent(event):
		return nil, err
	case !at.hasSequence || event.SequenceNumber <= at.sequence:
		return nil, fmt.Errorf("%w: its event is gone, or another is in its place", errStale)
	}
	// Retention or compaction has removed the event, unless it never was in this hub.
	createdAt, err := r.createdAt(ctx)
	if err != nil {
		return nil, err
	}
	if at.predates(createdAt) {
		return nil, fmt.Errorf("%w: it is older than the hub", errStale)
	}
	return event, nil
}

package eventhub

import (
	"context"
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/work"
)

// checkpointer writes a partition's progress. It moves no checkpoint back but a stale one, so it is safe even
// after the partition is lost: everything up to its position has been handled by someone.
type checkpointer struct {
	*partition
	stored   position
	version  string
	restarts int  // That of the last event that was saved.
	yielded  bool // Another consumer wrote a checkpoint that cannot be compared with this one's.
}

// load reads the checkpoint, and reports whether that succeeded before it was time to stop.
func (c *checkpointer) load() bool {
	outage := c.newOutage(c.telemetry, "read a checkpoint")
	defer outage.Close()
	for c.taking.Err() == nil {
		ctx, cancel := c.storeCall(c.taking)
		err := c.refresh(ctx)
		if err == nil && c.version == "" && !c.stored.namesEvent() && !c.startAt.IsZero() {
			err = c.saveStart(ctx)
		}
		cancel()
		if err != nil {
			outage.Wait(c.taking, err)
			continue
		}
		switch {
		case c.stored.hasSequence:
			c.next.Store(c.stored.sequence + 1)
			c.telemetry.Logger.InfoContext(c.ctx, "reading a partition", "after_sequence_number", c.stored.sequence)
		case c.stored.offset != "":
			c.telemetry.Logger.InfoContext(c.ctx, "reading a partition", "after_offset", c.stored.offset)
		case !c.stored.startAt.IsZero():
			c.telemetry.Logger.InfoContext(c.ctx, "reading a partition", "from", c.stored.startAt)
		default:
			c.telemetry.Logger.InfoContext(c.ctx, "reading a partition from its earliest event, since it has no checkpoint")
		}
		return true
	}
	return false
}

// saveStart records where the partition starts, so that a restart before its first event does not start later.
func (c *checkpointer) saveStart(ctx context.Context) error {
	start := position{startAt: c.startAt}
	version, err := c.store.save(ctx, c.id, start, "")
	if errors.Is(err, errConflict) {
		return c.refresh(ctx)
	}
	c.stored, c.version = start, version
	return err
}

func (c *checkpointer) refresh(ctx context.Context) error {
	stored, version, err := c.store.checkpoint(ctx, c.id)
	if err == nil {
		c.stored, c.version = stored, version
	}
	return err
}

func (c *checkpointer) keepSaving(ctx context.Context) {
	for work.Sleep(ctx, c.cfg.CheckpointInterval) == nil {
		call, cancel := c.storeCall(ctx)
		if err := c.save(call); err != nil && ctx.Err() == nil {
			c.telemetry.Logger.WarnContext(ctx, "cannot write a checkpoint", c.telemetry.ErrorAttr(err))
		}
		cancel()
	}
}

func (c *checkpointer) saveLast() {
	ctx, cancel := context.WithTimeout(c.closing, closeTimeout)
	defer cancel()
	if err := c.save(ctx); err != nil {
		c.telemetry.Logger.WarnContext(ctx, "the last checkpoint was not written, so some events will be handled again",
			c.telemetry.ErrorAttr(err))
	}
}

// isBehind reports whether the checkpoint should move to last. After a restart it is stale, whatever its number.
func (c *checkpointer) isBehind(last *Event) bool {
	return !c.stored.hasSequence || c.stored.sequence < last.SequenceNumber || c.restarts < last.restarts
}

func (c *checkpointer) save(ctx context.Context) error {
	last := c.handled.Load()
	for last != nil && !c.yielded && c.isBehind(last) {
		version, err := c.store.save(ctx, c.id, positionOf(last), c.version)
		if !errors.Is(err, errConflict) {
			if err == nil {
				c.stored, c.version, c.restarts = positionOf(last), version, last.restarts
			}
			return err
		}
		before := c.stored
		if err := c.refresh(ctx); err != nil {
			return err
		}
		if c.stored.offset != before.offset && !c.stored.hasSequence && c.stored.offset != "" {
			// It cannot be compared, and may be ahead. Whoever holds the partition next starts from it.
			c.yielded = true
			c.cancel(fmt.Errorf("%w: another consumer has written its checkpoint", ErrPartitionLost))
			return nil
		}
	}
	return nil
}

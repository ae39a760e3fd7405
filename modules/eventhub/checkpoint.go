package eventhub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// checkpointer writes a partition's progress. It never moves a checkpoint back, so it is safe even
// after the partition is lost: everything up to its position has been handled by someone.
type checkpointer struct {
	*partition
	stored  position
	version string
	yielded bool // Another consumer wrote a checkpoint that cannot be compared with this one's.
}

// load reads the checkpoint, and reports whether that succeeded before it was time to stop.
func (c *checkpointer) load() bool {
	outage := broker.Outage{Telemetry: c.telemetry, What: "read a checkpoint"}
	for c.taking.Err() == nil {
		ctx, cancel := c.storeCall(c.taking)
		err := c.refresh(ctx)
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
		default:
			c.telemetry.Logger.InfoContext(c.ctx, "reading a partition from its earliest event, since it has no checkpoint")
		}
		return true
	}
	return false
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
	ctx, cancel := context.WithTimeout(c.closing, 5*time.Second)
	defer cancel()
	if err := c.save(ctx); err != nil {
		c.telemetry.Logger.WarnContext(ctx, "the last checkpoint was not written, so some events will be handled again", c.telemetry.ErrorAttr(err))
	}
}

func (c *checkpointer) save(ctx context.Context) error {
	last := c.handled.Load()
	for last != nil && !c.yielded && (!c.stored.hasSequence || c.stored.sequence < last.SequenceNumber) {
		version, err := c.store.save(ctx, c.id, positionOf(last), c.version)
		if !errors.Is(err, errConflict) {
			if err == nil {
				c.stored, c.version = positionOf(last), version
			}
			return err
		}
		before := c.stored
		if err := c.refresh(ctx); err != nil {
			return err
		}
		if c.stored != before && !c.stored.hasSequence && c.stored.offset != "" {
			// It cannot be compared, and may be ahead. Whoever holds the partition next starts from it.
			c.yielded = true
			c.cancel(fmt.Errorf("%w: another consumer has written its checkpoint", ErrPartitionLost))
			return nil
		}
	}
	return nil
}

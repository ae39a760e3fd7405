package sqlserverstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

// stage is a kind of row of format 2. The numbers are stored.
type stage int

// The stages through which each prefix goes, and the one that follows the last prefix.
const (
	stageJobs stage = iota
	stageResults
	stageSchedules
	stageSettings
	stageHistory
	stageCopied
)

// cursor is how far the copy has come. It is kept in the database, so any node can go on from there.
type cursor struct {
	prefix  string
	stage   stage
	lastKey string // The last row of the stage that has been copied.
}

const (
	// One transaction copies up to this many rows and, unless a single row is larger, this many bytes.
	copiedRows  = 500
	copiedBytes = 8 << 20

	// copyTries is how often a step may fail while no node gets any further.
	copyTries = 6
	copyPause = time.Second
)

// copyFormat2 returns once every row of format 2 has been copied, by this node or by others.
func (s *Store) copyFormat2(ctx context.Context) error {
	var previous cursor
	var lastErr error
	for failures := 0; failures < copyTries; {
		at, err := s.findCursor(ctx)
		switch {
		case err != nil:
		case at.stage == stageCopied:
			return nil
		case s.cfg.ReadOnly:
			return fmt.Errorf("%w: it has not been finished; start a node on the primary, or run `jobmill migrate`", driver.ErrFormatTooOld)
		case failures > 0 && at != previous: // Another node is at it, and this one would only repeat its reads.
			previous, failures = at, 0
			err = driver.ErrConflict
		default:
			if at.stage == stageJobs && at.lastKey == "" {
				s.cfg.Telemetry.Log().InfoContext(ctx, "copying the queue's rows from format 2",
					"schema", s.cfg.Schema, "prefix", at.prefix)
			}
			previous = at
			err = s.copyStep(ctx, at)
		}
		if err == nil {
			failures = 0
			continue
		}
		failures, lastErr = failures+1, err
		if err := work.Sleep(ctx, copyPause); err != nil {
			return errors.Join(err, lastErr)
		}
	}
	return lastErr
}

func (s *Store) findCursor(ctx context.Context) (at cursor, _ error) {
	b := s.newBatch("", false)
	b.query("find copy", func(row *row) { at = cursor{prefix: row.text(), stage: stage(row.int()), lastKey: row.text()} })
	err := s.run(ctx, b)
	return at, err
}

// copyStep copies the next rows and moves the cursor, in one transaction.
func (s *Store) copyStep(ctx context.Context, at cursor) error {
	change, next, err := s.readStep(ctx, at)
	if err != nil {
		return err
	}
	b := s.newBatch(at.prefix, false)
	b.set("stage", int(at.stage))
	b.set("last_key", at.lastKey)
	b.set("next_prefix", next.prefix)
	b.set("next_stage", int(next.stage))
	b.set("next_key", next.lastKey)
	return s.run(ctx, newWrite(b, change, "advance copy").batch)
}

// readStep returns the change that copies the next rows, and where the cursor stands after it.
func (s *Store) readStep(ctx context.Context, at cursor) (_ *driver.Change, next cursor, _ error) {
	next = cursor{prefix: at.prefix, stage: at.stage + 1}
	b := s.newBatch(at.prefix, false)
	var convert func() *driver.Change
	switch at.stage {
	case stageSettings:
		convert = readOldSettings(b, at.prefix)
	case stageHistory:
		convert = readOldHistory(b, at.prefix)
		b.query("find next old prefix", func(row *row) {
			if !row.isNull() {
				next = cursor{prefix: row.text()}
			}
		})
	default:
		paged := pagedStages()[at.stage]
		lastKey, err := s.endOfPage(ctx, at, paged.sizes)
		if err != nil || lastKey == "" {
			return &driver.Change{}, next, err
		}
		next = cursor{prefix: at.prefix, stage: at.stage, lastKey: lastKey}
		declareRange(b, at.lastKey, lastKey)
		convert = paged.read(b, at.prefix)
	}
	if err := s.run(ctx, b); err != nil {
		return nil, next, err
	}
	return convert(), next, nil
}

// pagedStage is a stage with any number of rows.
type pagedStage struct {
	sizes string // The statement that gives the keys and sizes of the next rows.
	read  func(b *batch, prefix string) func() *driver.Change
}

func pagedStages() map[stage]pagedStage {
	return map[stage]pagedStage{
		stageJobs:      {"size old jobs", readOldJobs},
		stageResults:   {"size old results", readOldResults},
		stageSchedules: {"size old schedules", readOldSchedules},
	}
}

func declareRange(b *batch, low, high string) {
	b.add("declare old range")
	b.set("low_text", low)
	b.set("high_text", high)
}

// endOfPage returns the key of the last row that the next transaction has room for, or "" if no row is left.
func (s *Store) endOfPage(ctx context.Context, at cursor, statement string) (lastKey string, _ error) {
	b := s.newBatch(at.prefix, false)
	declareRange(b, at.lastKey, "")
	b.set("most", copiedRows)
	bytes := 0
	b.query(statement, func(row *row) {
		key := row.text()
		bytes += row.int()
		if lastKey == "" || bytes <= copiedBytes {
			lastKey = key
		}
	})
	err := s.run(ctx, b)
	return lastKey, err
}

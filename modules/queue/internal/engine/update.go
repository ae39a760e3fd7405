package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

// Rule decides on a unit. It is run several times, and only its last run counts. If it returns an error,
// nothing is written. Since a reply can be lost, it must also make sense after its change has been stored.
type Rule func(u *rules.Unit) error

// errRunAgain is what a rule returns to be run again on a fresh unit and the same rows.
var errRunAgain = errors.New("the rule wants a fresh unit")

// decision is one read, decide and write.
type decision struct {
	rule  Rule
	cause string // See [rules.Unit.Cause]. If it is empty, a fresh one is made once there is a note.

	// These save round trips in the first try.
	known     *rules.Snapshot
	assumeNew bool

	// jobs is set for a decision that is made very often, to about how many it touches. Its rule must keep
	// no job or record of a unit, since their memory is used again.
	jobs int

	urgent  bool
	yields  bool          // After a conflict it gives up: another process is doing the same work.
	timeout time.Duration // Zero means CallTimeout.

	noted bool // It may have left notes.
	doubt doubt
}

// decide runs the rule until it asks for no row that has not been read.
func (e *Engine) decide(ctx context.Context, tables driver.Reader, d *decision) (*rules.Unit, error) {
	snapshot := d.known
	if snapshot == nil {
		snapshot = rules.NewSnapshot(0)
	}
	for {
		unit := d.newUnit(e.Prefix, snapshot)
		unit.AssumeNew, unit.Cause, unit.Settings = d.assumeNew, d.cause, e.settings.Load()
		err := d.rule(unit)
		query := unit.Wants()
		if query == nil {
			if errors.Is(err, errRunAgain) {
				continue
			}
			return unit, cmp.Or(unit.Err(), err)
		}
		unit.Recycle()
		query.Urgent = d.urgent
		rows, err := tables.Read(ctx, e.Prefix, query)
		if err != nil {
			return nil, err
		}
		snapshot.Add(query, rows)
	}
}

func (d *decision) newUnit(prefix string, snapshot *rules.Snapshot) *rules.Unit {
	if d.jobs > 0 {
		return rules.NewBusyUnit(prefix, snapshot, d.jobs)
	}
	return rules.NewUnit(prefix, snapshot)
}

// change returns a unit's change, and remembers what follows from it.
func (d *decision) change(unit *rules.Unit) (*driver.Change, rules.Effects) {
	change, effects := unit.Change()
	d.cause = unit.Cause
	d.noted = d.noted || effects.Noted
	return change, effects
}

// startOver makes the next try rest on nothing but what it reads.
func (d *decision) startOver() { d.known, d.assumeNew = nil, false }

// Update stores what a rule decides, and then applies the notes that it has left. It rides out conflicts
// and transient errors for up to [CallTimeout]. If a write may have been stored, the error wraps [driver.ErrNoReply].
func (e *Engine) Update(ctx context.Context, rule Rule) error {
	d := &decision{rule: rule}
	err := e.commitPatiently(ctx, d)
	e.applyOwnNotes(ctx, d)
	return err
}

// commitPatiently is commit, but also waits for rows that open transactions hold.
func (e *Engine) commitPatiently(ctx context.Context, d *decision) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.timeout, CallTimeout))
	defer cancel()
	for tries := 1; ; tries++ {
		err := e.commit(ctx, d)
		if !errors.Is(err, driver.ErrLocked) {
			return err
		}
		if err := pause(ctx, lockedDelay(tries), err); err != nil {
			return err
		}
	}
}

// commit carries a decision through conflicts and transient errors. It returns [driver.ErrLocked] at once.
func (e *Engine) commit(ctx context.Context, d *decision) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.timeout, CallTimeout))
	defer cancel()
	for failures := 1; ; failures++ {
		err := e.tryOnce(ctx, d)
		if err == nil {
			return nil
		}
		d.startOver()
		delay := RetryDelay(failures)
		again := Transient(err) && !errors.Is(err, driver.ErrLocked)
		if errors.Is(err, driver.ErrConflict) {
			delay, again = conflictDelay(failures), !d.yields
		}
		if again {
			err = pause(ctx, delay, err)
		}
		if err == nil {
			continue
		}
		if d.doubt.unanswered() && !errors.Is(err, driver.ErrNoReply) {
			err = fmt.Errorf("%w, and then: %w", driver.ErrNoReply, err)
		}
		return err
	}
}

// conflictDelay spreads out writers that keep getting in each other's way.
func conflictDelay(conflicts int) time.Duration {
	const free = 3
	if conflicts <= free {
		return 0
	}
	return work.Backoff{Initial: time.Millisecond, Factor: 1.5, Max: 50 * time.Millisecond}.Delay(conflicts - free)
}

func (e *Engine) tryOnce(ctx context.Context, d *decision) error {
	unit, err := e.decide(ctx, e.Store, d)
	if err != nil || unit.Edits() == 0 {
		return err
	}
	change, effects := d.change(unit)
	if err := e.checkRepeat(ctx, d, change); err != nil {
		return err
	}
	sent := time.Now()
	written, err := e.Store.Write(ctx, e.Prefix, change)
	if errors.Is(err, driver.ErrNoReply) {
		d.doubt.add(sent)
		err = e.resend(ctx, d, change, err)
	} else if err == nil {
		e.handOver(change, written.Now)
		unit.Recycle()
	}
	if err == nil {
		e.publish(effects)
	}
	return err
}

// aroundLocks commits some items together. If an open transaction holds a row that one of them needs,
// it halves the set until it has found that item. It returns the items that have to wait.
func aroundLocks[T any](items []T, commit func([]T) error) (blocked []T, _ error) {
	if len(items) == 0 {
		return nil, nil
	}
	err := commit(items)
	if !errors.Is(err, driver.ErrLocked) {
		return nil, err
	}
	if len(items) == 1 {
		return items, nil
	}
	first, firstErr := aroundLocks(items[:len(items)/2], commit)
	second, secondErr := aroundLocks(items[len(items)/2:], commit)
	return slices.Concat(first, second), errors.Join(firstErr, secondErr)
}

// inside writes a decision into a caller's transaction. It tries again only after the errors that leave that usable.
func (e *Engine) inside(ctx context.Context, tables driver.Tables, d *decision) (effects rules.Effects, _ error) {
	giveUp := time.Now().Add(CallTimeout)
	for tries := 1; ; tries++ {
		unit, err := e.decide(ctx, tables, d)
		if err == nil && unit.Edits() > 0 {
			var change *driver.Change
			change, effects = d.change(unit)
			_, err = tables.Write(ctx, e.Prefix, change)
		}
		if err == nil {
			unit.Recycle()
		}
		d.startOver()
		delay := conflictDelay(tries)
		if errors.Is(err, driver.ErrLocked) {
			delay = lockedDelay(tries)
		} else if !errors.Is(err, driver.ErrConflict) {
			return effects, err
		}
		if time.Now().After(giveUp) {
			return effects, err
		}
		if err := pause(ctx, delay, err); err != nil {
			return effects, err
		}
	}
}

package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// applyOwnNotes follows up a decision, so that its caller finds the effects applied. The decision stands
// whatever happens here, and upkeep applies the notes that are left.
func (e *Engine) applyOwnNotes(ctx context.Context, d *decision) {
	if d.noted {
		_ = e.ApplyNotes(ctx, d.cause)
	}
}

// ApplyNotes applies the notes of a cause, and those that follow from them, in small transactions.
// If all that are left need a row that an open transaction holds, it returns [driver.ErrLocked].
func (e *Engine) ApplyNotes(ctx context.Context, cause string) error {
	for {
		more, err := e.applySomeNotes(ctx, cause, false)
		if err != nil || !more {
			return err
		}
	}
}

// applySomeNotes applies the oldest notes of a cause, and reports whether there may be more.
func (e *Engine) applySomeNotes(ctx context.Context, cause string, yields bool) (more bool, _ error) {
	query := &driver.Query{Ranges: []driver.RangeQuery{{RecordRange: rules.Notes(cause), Limit: rules.NotesAtOnce}}}
	rows, err := e.Read(ctx, e.Store, query)
	if err != nil {
		return false, err
	}
	notes := rows.Ranges[0]
	more = len(notes) == rules.NotesAtOnce
	blocked, err := aroundLocks(notes, func(some []driver.Record) error {
		d := &decision{cause: cause, yields: yields, known: rules.NewSnapshot(0), rule: func(u *rules.Unit) error {
			u.ApplyNotes(some)
			return nil
		}}
		d.known.Add(query, rows)
		err := e.commit(ctx, d)
		// After a conflict, whoever applied the notes may have left new ones.
		more = more || d.noted || d.known == nil
		return err
	})
	if err == nil && len(blocked) > 0 && len(blocked) == len(notes) {
		err = driver.ErrLocked
	}
	return more, err
}

// ApplyStrayNotes applies the notes that their own process has left for too long, as after a crash.
// With all, it also applies those that are fresh.
func (e *Engine) ApplyStrayNotes(ctx context.Context, all bool) error {
	stray := driver.DueQuery{Type: rules.TypeNote, Until: driver.Now, Limit: rules.NotesAtOnce}
	if all {
		stray.Until = driver.Never
	}
	var causes []string
	var failure error
	// The causes take turns, and the search goes on meanwhile, so that a long cascade holds up no other.
	for passed := map[string]bool{}; ; {
		rows, err := e.Read(ctx, e.Store, &driver.Query{Due: []driver.DueQuery{stray}})
		if err != nil {
			return err
		}
		for _, note := range rows.Due[0] {
			if cause := rules.CauseOf(note); !passed[cause] && !slices.Contains(causes, cause) {
				causes = append(causes, cause)
			}
		}
		if len(causes) == 0 {
			return failure
		}
		causes = slices.DeleteFunc(causes, func(cause string) bool {
			more, err := e.applySomeNotes(ctx, cause, !all)
			passed[cause] = err != nil
			failure = errors.Join(failure, unlessYielded(err))
			return err != nil || !more
		})
	}
}

// unlessYielded drops the errors which only mean that another process, or a later round, will do the work.
func unlessYielded(err error) error {
	if errors.Is(err, driver.ErrConflict) || errors.Is(err, driver.ErrLocked) {
		return nil
	}
	return err
}

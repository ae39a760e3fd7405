package driver

import (
	"errors"
	"fmt"
)

var (
	// ErrConflict means that a guard of a change did not hold. The engine reads and decides again.
	ErrConflict = errors.New("a row changed after it was read")
	// ErrBusy marks an error that wrote nothing and may pass. The engine tries such a call again.
	ErrBusy = errors.New("the database is busy or out of reach")
	// ErrLocked is the kind of [ErrBusy] in which another transaction held one of the rows for longer
	// than a moment. The engine splits the work, so that only the part which needs that row waits.
	ErrLocked = fmt.Errorf("%w: an open transaction holds a row", ErrBusy)
	// ErrNoReply marks an error after which the write may or may not have happened.
	ErrNoReply = errors.New("the database did not confirm the write")
	// ErrUnusable marks an error that only a restart can mend. A worker that gets it stops.
	ErrUnusable = errors.New("this process can no longer use the queue's database")
	// ErrEffectEndedTx means that the body of [Store.Transact] committed or rolled back its transaction.
	ErrEffectEndedTx = errors.New("the function given to Complete ended its transaction; " +
		"return nil to commit, or an error to roll back")

	// ErrNoSchema means that a store was told not to migrate, and its database lacks the current tables.
	ErrNoSchema = errors.New("there is no queue of a usable format there")
	// ErrFormatTooOld is the kind of [ErrNoSchema] in which the tables are there, from an earlier release.
	ErrFormatTooOld = fmt.Errorf("%w, only an older one", ErrNoSchema)
	// ErrFormatTooNew means that a later release has changed the tables in a way that this one cannot follow.
	ErrFormatTooNew = errors.New("the queue's format is too new")
	// ErrOlderWorkers means that a migration was refused, because it would break workers that still run.
	ErrOlderWorkers = errors.New("workers of an older release are running")
)

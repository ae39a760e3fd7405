package sqlitestore

import (
	"context"
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// classify marks the errors that the queue may try again.
func classify(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, sqlite3.IOERR_FSYNC):
		// The commit is in the log, where recovery after a crash may find it.
		return fmt.Errorf("%w: %w", driver.ErrNoReply, err)
	case errors.Is(err, sqlite3.BUSY), errors.Is(err, sqlite3.PROTOCOL):
		return fmt.Errorf("%w: another connection holds the write lock; look for a long transaction: %w", driver.ErrBusy, err)
	case errors.Is(err, sqlite3.INTERRUPT) && ctx.Err() != nil:
		return fmt.Errorf("%w: %w", driver.ErrBusy, ctx.Err())
	}
	return advise(err)
}

// advise adds the way out to the errors that a user can mend.
func advise(err error) error {
	switch {
	case errors.Is(err, sqlite3.NOTADB):
		return fmt.Errorf("it is not a SQLite database, and was left as it is; name another path: %w", err)
	case errors.Is(err, sqlite3.FULL), errors.Is(err, sqlite3.IOERR_WRITE), errors.Is(err, sqlite3.IOERR_SHMSIZE):
		return fmt.Errorf("the disk is full or refuses writes; jobs accepted earlier are safe, so free some space and try again: %w", err)
	case errors.Is(err, sqlite3.READONLY), errors.Is(err, sqlite3.CANTOPEN):
		return fmt.Errorf("the file and its directory must be writable: %w", err)
	}
	return err
}

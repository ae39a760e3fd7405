package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// ErrInUse means that a program has the database open, and must be stopped first.
var ErrInUse = errors.New("a program has the database open")

// Restore makes the database at path a checked copy of a backup, which it leaves as it is. It deletes no data:
// a database that is there already, even a damaged one, is renamed together with its log, and kept is its new name.
// If a program has that database open, the error wraps [ErrInUse]. Start none until Restore has returned.
func Restore(ctx context.Context, backup, path string) (kept string, _ error) {
	kept, err := restore(ctx, backup, resolveLinks(path))
	if err != nil {
		return kept, fmt.Errorf("sqlitestore: restore %s: %w", path, err)
	}
	return kept, nil
}

func restore(ctx context.Context, backup, path string) (kept string, _ error) {
	if sameFile(backup, path) {
		return "", errors.New("the backup is the database itself; name the copy to restore from")
	}
	if err := checkReplaceable(ctx, path); err != nil {
		return "", err
	}
	draft, err := copyBackup(ctx, backup, path)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", backup, err)
	}
	defer os.Remove(draft)
	if err := checkReplaceable(ctx, path); err != nil { // A program may have started during the copy.
		return "", err
	}
	if info, err := os.Stat(path); err == nil {
		_ = os.Chmod(draft, info.Mode().Perm()|ownerOnly) // Some file systems have no modes.
	}
	return swapIn(draft, path)
}

func copyBackup(ctx context.Context, backup, path string) (draft string, _ error) {
	source, err := openFile(ctx, backup)
	if err != nil {
		return "", err
	}
	defer source.Close()
	if err := source.format.Check(FormatVersion); errors.Is(err, driver.ErrFormatTooNew) {
		return "", err
	}
	return source.copyBeside(ctx, path)
}

func checkReplaceable(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a file; name the database's own file, such as jobs.db")
	}
	if err := refuseLoneMount(path); err != nil {
		return err
	}
	return checkUnused(ctx, path)
}

// checkUnused tries for SQLite's exclusive lock, which every open connection to a database in WAL mode prevents.
// It changes nothing, and SQLite takes that lock even on a damaged file.
func checkUnused(ctx context.Context, path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() <= 1 { // SQLite would delete the log of an empty file.
		return nil
	}
	conn, err := sqlite.Open(ctx, path, sqlite3.OPEN_READWRITE, "")
	if err != nil {
		return advise(err)
	}
	defer conn.Close()
	_, keepErr := conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, hasLog(resolveLinks(path)))
	if err := errors.Join(keepErr, conn.BusyTimeout(0)); err != nil {
		return err
	}
	err = conn.Exec(`PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK`)
	switch {
	case errors.Is(err, sqlite3.BUSY):
		return fmt.Errorf("%w, so nothing was changed; stop every worker and dashboard that uses it", ErrInUse)
	case errors.Is(err, sqlite3.NOTADB), errors.Is(err, sqlite3.CORRUPT):
		return nil
	}
	return advise(err)
}

// swapIn gives draft the database's name. The old log must not stay behind, or SQLite would apply it to the new file.
// If a step fails, the old files get their names back.
func swapIn(draft, path string) (kept string, err error) {
	aside := freeName(path + ".before-restore-" + time.Now().UTC().Format("20060102T150405Z"))
	var moved []string
	defer func() {
		if err != nil {
			for _, suffix := range moved {
				err = errors.Join(err, os.Rename(aside+suffix, path+suffix))
			}
		}
	}()
	for _, suffix := range []string{indexSuffix, journalSuffix, logSuffix, ""} {
		err := os.Rename(path+suffix, aside+suffix)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return "", err
		}
		moved = append(moved, suffix)
		kept = aside + suffix
	}
	if err := os.Rename(draft, path); err != nil {
		return "", err
	}
	moved = nil
	return kept, flushDirectory(path)
}

// freeName returns name, or name with a number, such that neither a file nor a log has it.
func freeName(name string) string {
	taken := func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil
	}
	free := name
	for number := 2; taken(free) || taken(free+logSuffix) || taken(free+journalSuffix); number++ {
		free = fmt.Sprintf("%s.%d", name, number)
	}
	return free
}

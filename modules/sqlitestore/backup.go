package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// Backup copies the database at path, with the program's own tables, to a new file. Workers can go on meanwhile:
// the copy shows one moment. It is checked and flushed to disk before it gets its name, and it needs no other file
// beside it. Backup never overwrites a file, and copies a queue of any format as it is.
func Backup(ctx context.Context, path, target string) error {
	if err := backup(ctx, path, target); err != nil {
		return fmt.Errorf("sqlitestore: back up %s: %w", path, err)
	}
	return nil
}

func backup(ctx context.Context, path, target string) error {
	source, err := openFile(ctx, path)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := checkTarget(source.path, target); err != nil {
		return err
	}
	draft, err := source.copyBeside(ctx, target)
	if err != nil {
		return err
	}
	defer os.Remove(draft)

	// A rename replaces whatever has the name, so the name is taken first, in a way that fails if it is not free.
	placeholder, err := os.OpenFile(target, os.O_CREATE|os.O_EXCL|os.O_WRONLY, ownerOnly)
	if err != nil {
		return err
	}
	if err := errors.Join(placeholder.Close(), os.Rename(draft, target)); err != nil {
		return errors.Join(err, os.Remove(target))
	}
	return flushDirectory(target)
}

const ownerOnly = 0o600

// journalSuffix names the file that SQLite keeps in place of the log, in a database that is not in WAL mode.
const journalSuffix = "-journal"

// checkTarget refuses a name that is taken, and one under which SQLite would mix the copy up with another file.
func checkTarget(source, target string) error {
	if info, err := os.Stat(target); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory; name a new file in it", target)
	}
	if slices.ContainsFunc([]string{logSuffix, indexSuffix, journalSuffix}, func(suffix string) bool {
		return strings.HasSuffix(target, suffix)
	}) {
		return fmt.Errorf("SQLite takes a name such as %s for a part of another database; choose another", target)
	}
	if sameFile(source, target) {
		return fmt.Errorf("%s is the database itself; name a new file for the copy", target)
	}
	for _, suffix := range []string{"", logSuffix, journalSuffix} {
		if _, err := os.Lstat(target + suffix); err == nil {
			return fmt.Errorf("%s is in the way, and was left as it is; choose another name, or remove it", target+suffix)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// wholeFile is a connection to a queue's database for work on the file as a whole, whatever its format.
type wholeFile struct {
	*sqlite.Conn
	path   string
	mode   fs.FileMode
	format driver.Format
}

// openFile refuses a file that holds no queue. The end of ctx interrupts whatever the connection does.
func openFile(ctx context.Context, path string) (*wholeFile, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("there is no such file; check the path")
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errNoQueue
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if hasLog(resolveLinks(absolute)) && info.Size() == 0 { // SQLite would delete the log.
		return nil, errNoQueue
	}
	// Only a connection that may write removes the -wal and -shm files afterwards, but a backup may be read-only.
	conn, err := sqlite.Open(ctx, absolute, sqlite3.OPEN_READWRITE, "")
	if errors.Is(err, sqlite3.CANTOPEN) {
		conn, err = sqlite.Open(ctx, absolute, sqlite3.OPEN_READONLY, "")
	}
	if err != nil {
		return nil, explainFile(ctx, err)
	}
	conn.SetInterrupt(ctx)
	s := &session{runner: conn}
	found := s.readFormat()
	if found.Version == 0 {
		s.fail(errNoQueue)
		// Closing would otherwise fold another program's log into a file that we refuse.
		_, keepErr := conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, hasLog(resolveLinks(absolute)))
		return nil, errors.Join(explainFile(ctx, s.err), keepErr, conn.Close())
	}
	return &wholeFile{Conn: conn, path: absolute, mode: info.Mode().Perm(), format: found.Format}, nil
}

var errNoQueue = errors.New("it is not a jobmill database, and was left as it is; check the path")

// explainFile puts SQLite's errors about a whole file into a user's words.
func explainFile(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, sqlite3.NOTADB):
		return errNoQueue
	case errors.Is(err, sqlite3.BUSY):
		return classify(ctx, err)
	case errors.Is(err, sqlite3.CORRUPT):
		return fmt.Errorf("the file is damaged or incomplete; use an earlier backup: %w", err)
	}
	return advise(err)
}

// copyBeside writes a checked copy of the database to a new file beside the given path, and returns that file's name.
func (f *wholeFile) copyBeside(ctx context.Context, path string) (draft string, err error) {
	path, err = filepath.Abs(path)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".incomplete-*")
	if err != nil {
		return "", fmt.Errorf("the directory %s must exist and be writable: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	defer func() {
		err = errors.Join(err, file.Close())
		if err != nil {
			_ = os.Remove(file.Name()) // Its name says that it is of no use.
			_ = os.Remove(file.Name() + journalSuffix)
		}
	}()
	if _, err := f.Run(`VACUUM INTO ?`, []sqlite.Value{sqlite.ValueOf(file.Name())}); err != nil {
		return "", explainFile(ctx, err)
	}
	if err := checkIntegrity(ctx, file.Name()); err != nil {
		return "", err
	}
	_ = file.Chmod(f.mode | ownerOnly) // Some file systems have no modes.
	return file.Name(), file.Sync()
}

// checkIntegrity has SQLite read every page of a file, and compare each index with its table.
func checkIntegrity(ctx context.Context, path string) error {
	conn, err := sqlite.Open(ctx, path, sqlite3.OPEN_READONLY, `PRAGMA cache_size = -32000`)
	if err != nil {
		return explainFile(ctx, err)
	}
	defer conn.Close()
	conn.SetInterrupt(ctx)
	s := &session{runner: conn}
	for row := range s.rows(`PRAGMA integrity_check(1)`) {
		if verdict := row.ColumnText(0); verdict != "ok" {
			return fmt.Errorf("the file is damaged; use an earlier backup. SQLite says: %s", verdict)
		}
	}
	return explainFile(ctx, s.err)
}

// flushDirectory makes a file's name outlive a power cut. Windows has no call for that.
func flushDirectory(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

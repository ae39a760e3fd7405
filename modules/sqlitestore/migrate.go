package sqlitestore

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
	"github.com/jobmill/jobmill/modules/work"
)

//go:embed migrations
var migrations embed.FS

// FormatVersion is the version of the tables that this package writes.
const FormatVersion = 3

// MigrationSQL returns a script that creates the tables as [Open] does, in a file that has none.
// Stop at its first error, as "sqlite3 -bail" does.
func MigrationSQL() (string, error) {
	tables, err := migration(FormatVersion)
	return "PRAGMA journal_mode = WAL;\nBEGIN IMMEDIATE;\n\n" + tables + "\nCOMMIT;", err
}

func migration(version int) (string, error) {
	script, err := migrations.ReadFile(fmt.Sprintf("migrations/%03d.sql", version))
	return string(script), err
}

type format struct {
	driver.Format
	databaseID int64
}

// openAndMigrate returns the store's first connection.
func (s *Store) openAndMigrate(ctx context.Context) (*sqlite.Conn, error) {
	if err := checkPath(s.path, s.access); err != nil {
		return nil, err
	}
	conn, err := sqlite.Open(ctx, s.path, s.access.flags(), "")
	if err != nil {
		return nil, err
	}
	s.liveness = liveness{path: resolveLinks(s.path), held: map[driver.WorkerID]*flock.Flock{}}
	restore := conn.Watch(ctx)
	found, err := s.migrate(ctx, conn)
	restore()
	if err != nil {
		// Closing would otherwise fold another program's log into a file that we refuse.
		_, keepErr := conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, hasLog(s.path))
		return nil, errors.Join(err, ctx.Err(), keepErr, conn.Close())
	}
	s.databaseID = found.databaseID
	return conn, nil
}

func checkPath(path string, access access) error {
	info, err := os.Stat(path)
	switch {
	case err != nil && access != createAndMigrate:
		return fmt.Errorf("%w: check the path: %w", driver.ErrNoSchema, err)
	case err == nil && (info.Size() == 1 || !info.Mode().IsRegular()):
		return sqlite3.NOTADB // SQLite takes a file of one byte for an empty database, and would overwrite it.
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("its directory must exist: %w", err)
	}
	return refuseLoneMount(path)
}

func (a access) flags() sqlite3.OpenFlag {
	return [...]sqlite3.OpenFlag{sqlite3.OPEN_READWRITE | sqlite3.OPEN_CREATE, sqlite3.OPEN_READWRITE, sqlite3.OPEN_READONLY}[a]
}

func hasLog(path string) bool {
	info, err := os.Stat(path + logSuffix)
	return err == nil && info.Size() > 0
}

// migrate takes the write lock only if there is something to change.
func (s *Store) migrate(ctx context.Context, conn *sqlite.Conn) (format, error) {
	t := s.newTxn(conn)
	found := t.readFormat()
	if s.access != createAndMigrate {
		t.fail(found.Check(FormatVersion))
	}
	if t.err != nil || s.access == readOnly {
		return found, t.err
	}
	if err := errors.Join(useWAL(ctx, conn), conn.Exec(durable)); err != nil || found.Version >= FormatVersion {
		t.readFormat() // A read opens the log.
		return found, errors.Join(err, t.err)
	}
	run := func(version int) {
		script, err := migration(version)
		t.fail(err)
		if t.err == nil {
			t.fail(conn.Exec(script))
		}
	}
	t.exec("BEGIN IMMEDIATE")
	switch t.readFormat().Version { // Another process may have migrated it meanwhile.
	case 0:
		run(3)
	case 1:
		run(2)
		fallthrough
	case 2:
		t.upgradeFromFormat2(&s.liveness, func() { run(3) })
	}
	found = t.readFormat()
	t.exec("COMMIT")
	return found, t.err
}

// checkFormat fails the transaction if a newer release has migrated the file since it was opened.
func (t *txn) checkFormat() {
	for row := range t.rows(`SELECT version, usable_from FROM jobmill_schema WHERE usable_from > ?`, FormatVersion) {
		raised := driver.Format{Version: row.ColumnInt(0), UsableFrom: row.ColumnInt(1)}
		t.fail(fmt.Errorf("%w: %w", driver.ErrUnusable, raised.Check(FormatVersion)))
	}
}

func (s *session) readFormat() (found format) {
	if !s.exists(`SELECT 1 FROM sqlite_schema WHERE name = 'jobmill_schema'`) {
		return found
	}
	for row := range s.rows(`SELECT version, usable_from, database_id FROM jobmill_schema`) {
		found = format{driver.Format{Version: row.ColumnInt(0), UsableFrom: row.ColumnInt(1)}, row.ColumnInt64(2)}
	}
	if err := found.Check(FormatVersion); errors.Is(err, driver.ErrFormatTooNew) {
		s.fail(err)
	}
	return found
}

// useWAL retries by itself, because SQLite skips its busy handler when two connections switch at once.
func useWAL(ctx context.Context, conn *sqlite.Conn) error {
	for giveUp := time.Now().Add(time.Minute); ; {
		s := &session{runner: conn}
		mode := ""
		for row := range s.rows(`PRAGMA journal_mode = WAL`) {
			mode = row.ColumnText(0)
		}
		if s.err == nil && mode != "wal" {
			return errors.New("it cannot use write-ahead logging; put it on a local disk")
		}
		if !errors.Is(s.err, sqlite3.BUSY) || time.Now().After(giveUp) || work.Sleep(ctx, 2*time.Millisecond) != nil {
			return s.err
		}
	}
}

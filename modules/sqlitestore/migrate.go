package sqlitestore

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
	"github.com/jobmill/jobmill/modules/work"
)

//go:embed migrations
var migrations embed.FS

// FormatVersion is the version of the tables that this package writes.
const FormatVersion = 2

// MigrationSQL returns a script that creates the tables as [Open] does, in a file that has none.
// Stop at its first error, as "sqlite3 -bail" does.
func MigrationSQL() (string, error) {
	script := "PRAGMA journal_mode = WAL;\nBEGIN IMMEDIATE;\n\n"
	for version := 1; version <= FormatVersion; version++ {
		step, err := migrationTo(version)
		if err != nil {
			return "", err
		}
		script += step
	}
	return script + "COMMIT;", nil
}

func migrationTo(version int) (string, error) {
	script, err := migrations.ReadFile(fmt.Sprintf("migrations/%03d.sql", version))
	return fmt.Sprintf("%s\nUPDATE jobmill_schema SET version = %d;\n", script, version), err
}

type format struct {
	queue.Format
	databaseID int64
}

func openAndMigrate(ctx context.Context, path string, access access) (_ *sqlite.Conn, databaseID int64, err error) {
	if _, err := os.Stat(path); err != nil && access != createAndMigrate {
		return nil, 0, fmt.Errorf("%w: check the path: %w", queue.ErrNoSchema, err)
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, 0, fmt.Errorf("its directory must exist: %w", err)
	}
	// SQLite takes a file of one byte for an empty database, and would overwrite it.
	if info, err := os.Stat(path); err == nil && (info.Size() == 1 || !info.Mode().IsRegular()) {
		return nil, 0, sqlite3.NOTADB
	}
	conn, err := sqlite.Open(ctx, path, access.flags(), "")
	if err != nil {
		return nil, 0, err
	}
	restore := conn.Watch(ctx)
	found, err := migrate(ctx, conn, access)
	restore()
	if err != nil {
		// Closing would otherwise fold another program's log into a file that we refuse.
		_, keepErr := conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, hasLog(path))
		return nil, 0, errors.Join(err, ctx.Err(), keepErr, conn.Close())
	}
	return conn, found.databaseID, nil
}

func (a access) flags() sqlite3.OpenFlag {
	return [...]sqlite3.OpenFlag{sqlite3.OPEN_READWRITE | sqlite3.OPEN_CREATE, sqlite3.OPEN_READWRITE, sqlite3.OPEN_READONLY}[a]
}

func hasLog(path string) bool {
	info, err := os.Stat(path + "-wal")
	return err == nil && info.Size() > 0
}

// migrate takes the write lock only if there is something to change.
func migrate(ctx context.Context, conn *sqlite.Conn, access access) (format, error) {
	s := &session{runner: conn}
	found := s.readFormat()
	if access != createAndMigrate {
		s.fail(found.Check(FormatVersion))
	}
	if s.err != nil || access == readOnly {
		return found, s.err
	}
	if err := errors.Join(useWAL(ctx, conn), conn.Exec(durable)); err != nil || found.Version >= FormatVersion {
		return found, err
	}
	s.exec("BEGIN IMMEDIATE")
	for version := s.readFormat().Version + 1; version <= FormatVersion && s.err == nil; version++ {
		script, err := migrationTo(version)
		s.fail(errors.Join(err, conn.Exec(script)))
	}
	found = s.readFormat()
	s.exec("COMMIT")
	return found, s.err
}

func (s *session) readFormat() (found format) {
	if !s.exists(`SELECT 1 FROM sqlite_schema WHERE name = 'jobmill_schema'`) {
		return found
	}
	for row := range s.rows(`SELECT version, usable_from, database_id FROM jobmill_schema`) {
		found = format{queue.Format{Version: row.ColumnInt(0), UsableFrom: row.ColumnInt(1)}, row.ColumnInt64(2)}
	}
	if err := found.Check(FormatVersion); errors.Is(err, queue.ErrFormatTooNew) {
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

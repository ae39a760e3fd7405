package sqlserverstore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/work"
)

// FormatVersion is the version of the tables that this package writes.
const FormatVersion = 3

// MigrationSQL returns the batch that [New] runs to create or upgrade the tables, for a DBA to run instead.
// An empty schema means [DefaultSchema]. The batch moves no rows: after an upgrade from format 2, the first
// store that opens copies them, for which it needs only to read and write.
func MigrationSQL(schema string) (string, error) {
	statements, err := newStatements(cmp.Or(schema, DefaultSchema))
	if err != nil {
		return "", err
	}
	return statements.render("migrate", setting{})
}

// found is what a database holds.
type found struct {
	driver.Format
	oldTables bool // The tables of format 2 have been set aside, and not dropped yet.
}

// migrate needs no right beyond reading unless there is something to change.
func (s *Store) migrate(ctx context.Context) error {
	tables, err := s.findFormat(ctx)
	if err != nil {
		return err
	}
	mayAlter := !s.cfg.NoMigrate && !s.cfg.ReadOnly
	if mayAlter && errors.Is(tables.Check(FormatVersion), driver.ErrNoSchema) {
		if err := s.upgrade(ctx, tables.Version); err != nil {
			return err
		}
		tables, err = s.findFormat(ctx)
		if err != nil {
			return err
		}
	}
	if err := tables.Check(FormatVersion); err != nil || !tables.oldTables {
		return err
	}

	if err := s.copyFormat2(ctx); err != nil {
		return fmt.Errorf("copy the rows of format 2: %w", err)
	}
	if !mayAlter || s.runScript(ctx, "migrate") != nil {
		s.cfg.Telemetry.Log().WarnContext(ctx, "the queue's tables of format 2 have been copied, and still hold their rows; "+
			"to drop them, run the script of `jobmill migrate --print` once more", "schema", s.cfg.Schema)
	}
	return nil
}

func (s *Store) findFormat(ctx context.Context) (tables found, _ error) {
	err := persist(ctx, func() error {
		b := s.newBatch("", false)
		b.query("find format", func(row *row) {
			tables = found{Format: driver.Format{Version: row.int(), UsableFrom: row.int()}, oldTables: row.bool()}
			s.snapshotReads = row.bool()
		})
		return s.run(ctx, b)
	})
	return tables, err
}

func (s *Store) upgrade(ctx context.Context, from int) error {
	// The script checks this too, but its check holds up the workers for a moment.
	if from > 0 {
		if err := driver.RefuseOlderWorkers(s.olderWorkers(ctx)); err != nil {
			return err
		}
	}
	err := s.runScript(ctx, "migrate")
	switch {
	case err == nil:
		return nil
	case sqlretry.HasNumber(err, errOlderWorkers):
		return fmt.Errorf("%w: %w", driver.ErrOlderWorkers, err)
	}
	return fmt.Errorf("create its tables (without the right to, "+
		"have a DBA run what MigrationSQL or `jobmill migrate --print` gives): %w", err)
}

// olderWorkers returns the names of the live workers of format 2. It gives none if it cannot read them, as when
// another node has just migrated the tables.
func (s *Store) olderWorkers(ctx context.Context) (names []string) {
	b := s.newBatch("", false)
	b.query("find older workers", func(row *row) {
		var profile struct{ Name string }
		_ = json.Unmarshal(row.oldJSON(), &profile) // A worker whose name cannot be read still counts.
		names = append(names, profile.Name)
	})
	if s.run(ctx, b) != nil {
		return nil
	}
	return names
}

// runScript runs one that is safe to repeat. Its options outlast it, so its connection is not used again.
func (s *Store) runScript(ctx context.Context, name string) error {
	script, err := s.statements.render(name, setting{})
	if err != nil {
		return err
	}
	return persist(ctx, func() error {
		return s.connections.useOnce(ctx, func(conn *sql.Conn) error {
			_, err := conn.ExecContext(ctx, script)
			return err
		})
	})
}

// persist repeats a call through a few transient errors. The engine does that for all calls but those of opening.
func persist(ctx context.Context, call func() error) error {
	const tries = 4
	backoff := work.Backoff{Initial: 100 * time.Millisecond, Max: 2 * time.Second}
	for failures := 1; ; failures++ {
		err := call()
		if !errors.Is(err, driver.ErrBusy) || failures == tries || work.Sleep(ctx, backoff.Delay(failures)) != nil {
			return err
		}
	}
}

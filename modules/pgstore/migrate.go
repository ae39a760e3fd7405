package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// FormatVersion is the version of the tables that this package writes. It is the same on every store,
// and the first on PostgreSQL is 3.
const FormatVersion = 3

// lockMigrations makes the nodes that start together take turns.
const lockMigrations = `SELECT pg_advisory_xact_lock(hashtext('jobmill migration'));`

// MigrationSQL returns the script that [Open] runs to create or upgrade the tables, for a DBA to run instead.
// It is safe to run again. An empty schema means [DefaultSchema].
func MigrationSQL(schema string) (string, error) {
	statements, err := newStatements(cmp.Or(schema, DefaultSchema))
	if err != nil {
		return "", err
	}
	return "BEGIN;\n" + lockMigrations + "\n\n" + statements.migration() + "COMMIT;", nil
}

// prepare checks the server and migrates. It needs no right beyond reading unless there is something to change.
func (s *Store) prepare(ctx context.Context, config *pgxpool.Config) error {
	conn, err := connect(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	s.server, err = probe(ctx, conn.PgConn())
	if err != nil {
		return err
	}
	err = s.checkFormat(ctx, conn)
	if !errors.Is(err, driver.ErrNoSchema) || s.cfg.NoMigrate || s.cfg.ReadOnly {
		return err
	}
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, lockMigrations); err != nil {
			return err
		}
		if err := s.checkFormat(ctx, conn); !errors.Is(err, driver.ErrNoSchema) {
			return err // Another node has come first.
		}
		_, err := tx.Exec(ctx, s.sql.migration())
		return err
	})
	if err != nil {
		return fmt.Errorf("create its tables (without the right to, have a DBA run what `jobmill migrate --print` gives): %w", err)
	}
	return nil
}

func (s *Store) checkFormat(ctx context.Context, conn *pgx.Conn) error {
	var format driver.Format
	var exists bool
	err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = lower($1) AND tablename = 'format')`,
		s.cfg.Schema).Scan(&exists)
	if exists {
		err = conn.QueryRow(ctx, `SELECT version, usable_from FROM `+s.sql.schema+`.format`).Scan(&format.Version, &format.UsableFrom)
	}
	return cmp.Or(err, format.Check(FormatVersion))
}

// Describe returns the server's version, and the settings that matter to the queue.
func (s *Store) Describe(ctx context.Context) (map[string]string, error) {
	settings := map[string]string{"behind a pooler": fmt.Sprint(s.server.pooled)}
	var name, value string
	err := s.own(false, false)(ctx, []statement{{
		sql: `SELECT name::text, setting FROM pg_settings WHERE name IN ('server_version', 'fsync', 'synchronous_commit',
			'synchronous_standby_names', 'default_transaction_isolation', 'max_connections', 'autovacuum')`,
		fields: []any{&name, &value}, visit: func() { settings[name] = value },
	}})
	return settings, err
}

// DropSchema removes the queue's schema with all that is in it, for good.
func (s *Store) DropSchema(ctx context.Context) error {
	if s.cfg.ReadOnly {
		return errReadOnly
	}
	return s.own(false, true)(ctx, []statement{{sql: "DROP SCHEMA " + s.sql.schema + " CASCADE"}})
}

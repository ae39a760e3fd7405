package main

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"net/url"

	"github.com/jobmill/jobmill/modules/queue"
)

// The table is the only SQL that differs between the databases.
const (
	createOnSQLite = `CREATE TABLE IF NOT EXISTS filehash_file (name TEXT PRIMARY KEY, path TEXT NOT NULL,
		job TEXT NOT NULL, stamp TEXT NOT NULL, hash TEXT NOT NULL, failure TEXT NOT NULL) WITHOUT ROWID`
	createOnSQLServer = `BEGIN TRANSACTION; EXEC sp_getapplock @Resource = N'filehash', @LockMode = 'Exclusive';
		IF OBJECT_ID(N'filehash_file') IS NULL CREATE TABLE filehash_file (name nvarchar(450) COLLATE Latin1_General_100_BIN2 NOT NULL PRIMARY KEY,
			path nvarchar(max) NOT NULL, job nvarchar(36) NOT NULL, stamp nvarchar(80) NOT NULL, hash nvarchar(64) NOT NULL, failure nvarchar(max) NOT NULL);
		COMMIT`
)

// manifest is one tree's rows in the queue's database.
type manifest struct {
	db   *sql.DB
	tree string
}

// entry is a file's row. With neither a hash nor a failure, it waits for its job.
type entry struct{ stamp, hash, failure string }

func (e entry) pending() bool { return e.hash == "" && e.failure == "" }

// escape makes ASCII of a path, which need not be valid UTF-8.
func escape(path string) string { return (&url.URL{Path: path}).EscapedPath() }

func openManifest(ctx context.Context, d *database, t *tree) (*manifest, error) {
	if _, err := d.DB().ExecContext(ctx, d.createTable); err != nil {
		return nil, fmt.Errorf("create the manifest's table: %w", err)
	}
	return &manifest{db: d.DB(), tree: t.id}, nil
}

// name returns the key of a file's row: its tree and its path, or a hash of a path that no index would take.
func (m *manifest) name(path string) sql.NamedArg {
	escaped := escape(path)
	if len(escaped) > 400 {
		escaped = fmt.Sprintf("#%x", sha256.Sum256([]byte(path)))
	}
	return sql.Named("name", m.tree+"/"+escaped)
}

func (m *manifest) load(ctx context.Context) (map[string]entry, error) {
	rows, err := m.db.QueryContext(ctx, `SELECT path, stamp, hash, failure FROM filehash_file WHERE name > @low AND name < @high`,
		sql.Named("low", m.tree+"/"), sql.Named("high", m.tree+"0"))
	if err != nil {
		return nil, fmt.Errorf("read the manifest: %w", err)
	}
	defer rows.Close()
	entries := map[string]entry{}
	for rows.Next() {
		var path string
		var e entry
		if err = rows.Scan(&path, &e.stamp, &e.hash, &e.failure); err == nil {
			path, err = url.PathUnescape(path)
		}
		if err != nil {
			return nil, fmt.Errorf("read the manifest: %w", err)
		}
		entries[path] = e
	}
	return entries, rows.Err()
}

// expect drops what is known of a file, and names the one job that may fill its row.
func (m *manifest) expect(ctx context.Context, tx *sql.Tx, path string, job queue.ID, stamp string) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM filehash_file WHERE name = @name;
		INSERT INTO filehash_file (name, path, job, stamp, hash, failure) VALUES (@name, @path, @job, @stamp, '', '')`,
		m.name(path), sql.Named("path", escape(path)), sql.Named("job", job.String()), sql.Named("stamp", stamp))
	return err
}

func (m *manifest) record(ctx context.Context, tx *sql.Tx, path string, job queue.ID, e entry) error {
	_, err := tx.ExecContext(ctx, `UPDATE filehash_file SET stamp = @stamp, hash = @hash, failure = @failure WHERE name = @name AND job = @job`,
		m.name(path), sql.Named("job", job.String()), sql.Named("stamp", e.stamp), sql.Named("hash", e.hash), sql.Named("failure", e.failure))
	return err
}

func (m *manifest) recordGone(ctx context.Context, tx *sql.Tx, path string, job queue.ID) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM filehash_file WHERE name = @name AND job = @job`, m.name(path), sql.Named("job", job.String()))
	return err
}

func (m *manifest) forget(ctx context.Context, tx *sql.Tx, path string) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM filehash_file WHERE name = @name`, m.name(path))
	return err
}

func (m *manifest) update(ctx context.Context, change func(*sql.Tx) error) error {
	tx, err := m.db.BeginTx(ctx, nil)
	if err == nil {
		defer tx.Rollback()
		if err = change(tx); err == nil {
			err = tx.Commit()
		}
	}
	if err != nil {
		return fmt.Errorf("update the manifest: %w", err)
	}
	return nil
}

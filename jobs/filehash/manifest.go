package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

// manifest is one tree's rows in the queue's database.
type manifest struct {
	db   *sql.DB
	tree []byte
}

// entry is a file's row. With neither a hash nor a failure, it waits for its job.
type entry struct {
	stamp, hash []byte
	failure     string
}

func (e entry) pending() bool { return e.hash == nil && e.failure == "" }

func openManifest(ctx context.Context, store *sqlitestore.Store, t *tree) (*manifest, error) {
	_, err := store.DB().ExecContext(ctx, `CREATE TABLE IF NOT EXISTS filehash_file (
		tree BLOB NOT NULL, path BLOB NOT NULL, job BLOB NOT NULL, stamp BLOB, hash BLOB, failure TEXT NOT NULL,
		PRIMARY KEY (tree, path)) WITHOUT ROWID`)
	if err != nil {
		return nil, fmt.Errorf("create the manifest's table: %w", err)
	}
	return &manifest{db: store.DB(), tree: t.id}, nil
}

func (m *manifest) load(ctx context.Context) (map[string]entry, error) {
	rows, err := m.db.QueryContext(ctx, `SELECT path, stamp, hash, failure FROM filehash_file WHERE tree = ?`, m.tree)
	if err != nil {
		return nil, fmt.Errorf("read the manifest: %w", err)
	}
	defer rows.Close()
	entries := map[string]entry{}
	for rows.Next() {
		var path string
		var e entry
		if err := rows.Scan(&path, &e.stamp, &e.hash, &e.failure); err != nil {
			return nil, fmt.Errorf("read the manifest: %w", err)
		}
		entries[path] = e
	}
	return entries, rows.Err()
}

// expect drops what is known of a file, and names the one job that may fill its row.
func (m *manifest) expect(ctx context.Context, tx *sql.Tx, path string, job queue.ID, stamp []byte) error {
	_, err := tx.ExecContext(ctx, `REPLACE INTO filehash_file (tree, path, job, stamp, hash, failure) VALUES (?, ?, ?, ?, NULL, '')`,
		m.tree, []byte(path), job[:], stamp)
	return err
}

func (m *manifest) record(ctx context.Context, tx *sql.Tx, path string, job queue.ID, e entry) error {
	_, err := tx.ExecContext(ctx, `UPDATE filehash_file SET stamp = ?, hash = ?, failure = ? WHERE tree = ? AND path = ? AND job = ?`,
		e.stamp, e.hash, e.failure, m.tree, []byte(path), job[:])
	return err
}

func (m *manifest) recordGone(ctx context.Context, tx *sql.Tx, path string, job queue.ID) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM filehash_file WHERE tree = ? AND path = ? AND job = ?`, m.tree, []byte(path), job[:])
	return err
}

func (m *manifest) forget(ctx context.Context, tx *sql.Tx, path string) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM filehash_file WHERE tree = ? AND path = ?`, m.tree, []byte(path))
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

package main

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
)

// rowsAtOnce keeps a statement under SQL Server's limit of 2,100 parameters.
const rowsAtOnce = 250

// manifest is one tree's rows in the queue's database.
type manifest struct {
	dialect
	db   *sql.DB
	tree string
}

// entry is a file's row. With neither a hash nor a failure, it waits for its job.
type entry struct {
	job                  string // The one job that may fill the row.
	stamp, hash, failure string
}

// row is an entry with its file's path.
type row struct {
	path string
	entry
}

// result is what a job has found out about its file.
type result struct {
	row
	gone bool // The path no longer names a regular file.
}

func (e entry) pending() bool { return e.hash == "" && e.failure == "" }

// escape makes ASCII of a path, which need not be valid UTF-8.
func escape(path string) string { return (&url.URL{Path: path}).EscapedPath() }

func openManifest(ctx context.Context, d *database, t *tree) (*manifest, error) {
	if _, err := d.DB().ExecContext(ctx, d.createTable); err != nil {
		return nil, fmt.Errorf("create the manifest's table: %w", err)
	}
	return &manifest{dialect: d.dialect, db: d.DB(), tree: t.id}, nil
}

// longestIndexedPath is the most bytes of a path that go into the key of its row.
const longestIndexedPath = 400

// name returns the key of a file's row: its tree and its path, or a hash of a path that no index would take.
func (m *manifest) name(path string) string {
	escaped := escape(path)
	if len(escaped) > longestIndexedPath {
		escaped = fmt.Sprintf("#%x", sha256.Sum256([]byte(path)))
	}
	return m.tree + "/" + escaped
}

const selectEntries = `SELECT path, job, stamp, hash, failure FROM filehash_file WHERE `

// load returns the tree's rows. It calls begun, unless that is nil, once the database has started to answer.
func (m *manifest) load(ctx context.Context, begun func()) ([]row, error) {
	rows, err := m.db.QueryContext(ctx, m.statement(selectEntries+`name > $1 AND name < $2`), m.tree+"/", m.tree+"0")
	if err == nil && begun != nil {
		begun()
	}
	found, err := readRows(rows, err)
	if err != nil {
		return nil, fmt.Errorf("read the manifest: %w", err)
	}
	return found, nil
}

// among returns a condition that picks the rows of some files, and its arguments.
func (m *manifest) among(paths []string) (condition string, names []any) {
	for _, path := range paths {
		names = append(names, m.name(path))
	}
	return `name IN ` + m.marks(0, len(names)), names
}

// find returns the rows that some files have now, by path.
func (m *manifest) find(ctx context.Context, tx *sql.Tx, paths []string) (map[string]entry, error) {
	condition, names := m.among(paths)
	rows, err := readRows(tx.QueryContext(ctx, m.statement(selectEntries+condition), names...))
	return byPath(rows), err
}

func byPath(rows []row) map[string]entry {
	entries := make(map[string]entry, len(rows))
	for _, r := range rows {
		entries[r.path] = r.entry
	}
	return entries
}

func readRows(rows *sql.Rows, err error) ([]row, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var found []row
	var r row
	columns := []any{&r.path, &r.job, &r.stamp, &r.hash, &r.failure}
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return nil, err
		}
		path, err := url.PathUnescape(r.path)
		if err != nil {
			return nil, err
		}
		found = append(found, row{path, r.entry})
	}
	return found, rows.Err()
}

// replace deletes the rows of some files, and inserts others. The caller holds the tree's lock.
func (m *manifest) replace(ctx context.Context, tx *sql.Tx, old []string, rows []row) error {
	if len(old) > 0 {
		condition, names := m.among(old)
		if err := m.execute(ctx, tx, `DELETE FROM filehash_file WHERE `+condition, names...); err != nil {
			return err
		}
	}
	if len(rows) == 0 {
		return nil
	}
	var values []any
	var marks []string
	for _, r := range rows {
		before := len(values)
		values = append(values, m.name(r.path), escape(r.path), r.job, r.stamp, r.hash, r.failure)
		marks = append(marks, m.marks(before, len(values)-before))
	}
	return m.execute(ctx, tx, `INSERT INTO filehash_file (name, path, job, stamp, hash, failure) VALUES `+
		strings.Join(marks, ", "), values...)
}

// record fills the rows of some files, and deletes those of the files that are gone.
// It leaves alone a row that waits for another job by now.
func (m *manifest) record(ctx context.Context, tx *sql.Tx, results []result) error {
	if !m.embedded && len(results) > 1 {
		return m.recordTogether(ctx, tx, results)
	}
	for _, r := range results {
		if err := m.recordOne(ctx, tx, r); err != nil {
			return err
		}
	}
	return nil
}

func (m *manifest) recordOne(ctx context.Context, tx *sql.Tx, r result) error {
	if r.gone {
		return m.forget(ctx, tx, r.path, r.job)
	}
	return m.execute(ctx, tx, `UPDATE filehash_file SET stamp = $1, hash = $2, failure = $3 WHERE name = $4 AND job = $5`,
		r.stamp, r.hash, r.failure, m.name(r.path), r.job)
}

// recordTogether takes four round trips for any number of files. Under the tree's lock no row can pass to another job,
// and no other transaction that changes several rows can deadlock with this one.
func (m *manifest) recordTogether(ctx context.Context, tx *sql.Tx, results []result) error {
	if err := m.lock(ctx, tx); err != nil {
		return err
	}
	paths := make([]string, len(results))
	for i, r := range results {
		paths[i] = r.path
	}
	present, err := m.find(ctx, tx, paths)
	if err != nil {
		return err
	}
	var old []string
	var filled []row
	for _, r := range results {
		if present[r.path].job != r.job {
			continue
		}
		old = append(old, r.path)
		if !r.gone {
			filled = append(filled, r.row)
		}
	}
	return m.replace(ctx, tx, old, filled)
}

// forget deletes a file's row, unless that waits for another job by now.
func (m *manifest) forget(ctx context.Context, tx *sql.Tx, path, job string) error {
	return m.execute(ctx, tx, `DELETE FROM filehash_file WHERE name = $1 AND job = $2`, m.name(path), job)
}

// lock waits until no other transaction holds the tree's lock, and keeps it until tx ends.
func (m *manifest) lock(ctx context.Context, tx *sql.Tx) error {
	if m.lockTree == "" {
		return nil
	}
	return m.execute(ctx, tx, m.lockTree, m.tree)
}

func (m *manifest) execute(ctx context.Context, tx *sql.Tx, text string, args ...any) error {
	_, err := tx.ExecContext(ctx, m.statement(text), args...)
	return err
}

// update runs change in a transaction, while no other process updates the tree.
func (m *manifest) update(ctx context.Context, change func(*sql.Tx) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("update the manifest: %w", err)
		}
	}()
	tx, err := m.db.BeginTx(ctx, &sql.TxOptions{Isolation: m.isolation})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := m.lock(ctx, tx); err != nil {
		return err
	}
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

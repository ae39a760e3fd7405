package main

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"net/url"
	"strconv"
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

// load returns the tree's rows, by path.
func (m *manifest) load(ctx context.Context) (map[string]entry, error) {
	entries, err := readEntries(m.db.QueryContext(ctx, m.statement(selectEntries+`name > $1 AND name < $2`),
		m.tree+"/", m.tree+"0"))
	if err != nil {
		return nil, fmt.Errorf("read the manifest: %w", err)
	}
	return entries, nil
}

// find returns the rows that some files have now, by path.
func (m *manifest) find(ctx context.Context, tx *sql.Tx, changes []change) (map[string]entry, error) {
	var names parameters
	for _, c := range changes {
		names = append(names, m.name(c.path))
	}
	return readEntries(tx.QueryContext(ctx, m.statement(selectEntries+`name IN `+names.marks(0)), names...))
}

func readEntries(rows *sql.Rows, err error) (map[string]entry, error) {
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	entries := map[string]entry{}
	for rows.Next() {
		var path string
		var e entry
		err = rows.Scan(&path, &e.job, &e.stamp, &e.hash, &e.failure)
		if err == nil {
			path, err = url.PathUnescape(path)
		}
		if err != nil {
			return nil, err
		}
		entries[path] = e
	}
	return entries, rows.Err()
}

// parameters are the arguments of a statement.
type parameters []any

// marks returns the marks of the parameters from an index on, in brackets.
func (p parameters) marks(from int) string {
	var marks []string
	for i := from; i < len(p); i++ {
		marks = append(marks, "$"+strconv.Itoa(i+1))
	}
	return "(" + strings.Join(marks, ", ") + ")"
}

// expect replaces what is known of some files by rows that wait for their jobs.
func (m *manifest) expect(ctx context.Context, tx *sql.Tx, entries map[string]entry) error {
	var names, values parameters
	var rows []string
	for path, e := range entries {
		first := len(values)
		names = append(names, m.name(path))
		values = append(values, m.name(path), escape(path), e.job, e.stamp, e.hash, e.failure)
		rows = append(rows, values.marks(first))
	}
	if err := m.execute(ctx, tx, `DELETE FROM filehash_file WHERE name IN `+names.marks(0), names...); err != nil {
		return err
	}
	return m.execute(ctx, tx, `INSERT INTO filehash_file (name, path, job, stamp, hash, failure) VALUES `+
		strings.Join(rows, ", "), values...)
}

// record fills a file's row, unless that waits for another job by now.
func (m *manifest) record(ctx context.Context, tx *sql.Tx, path string, e entry) error {
	return m.execute(ctx, tx, `UPDATE filehash_file SET stamp = $1, hash = $2, failure = $3 WHERE name = $4 AND job = $5`,
		e.stamp, e.hash, e.failure, m.name(path), e.job)
}

// forget deletes a file's row, unless that waits for another job by now.
func (m *manifest) forget(ctx context.Context, tx *sql.Tx, path, job string) error {
	return m.execute(ctx, tx, `DELETE FROM filehash_file WHERE name = $1 AND job = $2`, m.name(path), job)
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
	if m.lockTree != "" {
		if err := m.execute(ctx, tx, m.lockTree, m.tree); err != nil {
			return err
		}
	}
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

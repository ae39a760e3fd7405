// Package sqlite is the store's thin layer over ncruces/go-sqlite3: connections that cache their
// statements, and a database/sql connector for them.
//
// It stands in for that library's own driver package, which registers the name "sqlite3" and so
// would crash, at start-up, every program that also imports mattn/go-sqlite3.
package sqlite

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"
)

// Conn is one connection. It is not safe for concurrent use.
type Conn struct {
	*sqlite3.Conn
	cache map[string]*statement
	files *joiningVFS
}

type statement struct {
	*sqlite3.Stmt
	tail   string // The text after the first statement.
	cached bool
	busy   bool
	bound  []Value // The short values that its parameters still have.
}

const maxCachedStatements = 256

// Open connects to the file at path, which is never read as a URI, and runs setup on it.
// The connection waits up to a minute for a lock, or until its interrupt context ends.
func Open(ctx context.Context, path string, flags sqlite3.OpenFlag, setup string) (*Conn, error) {
	files := registerJoiningVFS()
	uri := url.URL{Scheme: "file", Opaque: url.PathEscape(path), RawQuery: "vfs=" + files.name}
	raw, err := sqlite3.OpenFlags(uri.String(), flags|sqlite3.OPEN_URI)
	if err != nil {
		vfs.Unregister(files.name)
		return nil, err
	}
	c := &Conn{Conn: raw, cache: map[string]*statement{}, files: files}
	defer c.Watch(ctx)()
	err = raw.BusyTimeout(time.Minute)
	if err == nil {
		err = raw.Exec(setup)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Watch makes the end of ctx interrupt the connection, until the returned function is called.
func (c *Conn) Watch(ctx context.Context) (restore func()) {
	previous := c.SetInterrupt(ctx)
	return func() { c.SetInterrupt(previous) }
}

// Close finalizes the connection's statements and closes it.
func (c *Conn) Close() error {
	for _, stmt := range c.cache {
		_ = stmt.Close() // This only repeats the statement's last error.
	}
	clear(c.cache)
	defer vfs.Unregister(c.files.name)
	return c.Conn.Close()
}

// borrow returns the first statement of query, or nil if there is none. Give it back with giveBack.
func (c *Conn) borrow(query string) (*statement, error) {
	known := c.cache[query]
	if known != nil && !known.busy {
		known.busy = true
		return known, nil
	}
	prepared, tail, err := c.PrepareFlags(query, sqlite3.PREPARE_PERSISTENT)
	if err != nil || prepared == nil {
		return nil, err
	}
	stmt := &statement{Stmt: prepared, tail: tail, busy: true, cached: known == nil, bound: make([]Value, prepared.BindCount())}
	if stmt.cached {
		c.makeRoom()
		c.cache[query] = stmt
	}
	return stmt, nil
}

func (c *Conn) makeRoom() {
	for query, stmt := range c.cache {
		if len(c.cache) < maxCachedStatements {
			return
		}
		if !stmt.busy {
			_ = stmt.Close()
			delete(c.cache, query)
		}
	}
}

func (s *statement) giveBack() error {
	s.busy = false
	if !s.cached {
		return s.Close()
	}
	return s.Reset()
}

func (c *Conn) borrowBound(query string, args []Value) (*statement, error) {
	stmt, err := c.borrow(query)
	if err != nil {
		return nil, err
	}
	for i := range args {
		if err := stmt.bind(i+1, &args[i]); err != nil {
			return nil, errors.Join(err, stmt.giveBack())
		}
	}
	return stmt, nil
}

// Run executes one statement and returns the number of rows that it changed.
func (c *Conn) Run(query string, args []Value) (int, error) {
	stmt, err := c.borrowBound(query, args)
	if err != nil {
		return 0, err
	}
	err = stmt.Exec()
	_ = stmt.giveBack() // Exec has reported its error.
	return int(c.Changes()), err
}

// Row is the current row of a query. NULL reads as the zero value.
type Row interface {
	ColumnCount() int
	ColumnFloat(column int) float64
	ColumnInt64(column int) int64
	ColumnInt(column int) int
	ColumnText(column int) string
	// ColumnRawBlob returns bytes that are valid until the next row.
	ColumnRawBlob(column int) []byte
}

// Each executes one statement and calls yield for each row, until that returns false.
func (c *Conn) Each(query string, args []Value, yield func(Row) bool) error {
	stmt, err := c.borrowBound(query, args)
	if err != nil {
		return err
	}
	for stmt.Step() {
		if !yield(stmt.Stmt) {
			break
		}
	}
	if err := stmt.Err(); err != nil {
		_ = stmt.giveBack() // It would repeat err.
		return err
	}
	return stmt.giveBack()
}

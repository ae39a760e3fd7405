package sqlitestore

import (
	"context"
	"database/sql"
	"iter"

	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// runner is a connection of the store's own, or a caller's transaction.
type runner interface {
	Run(query string, args []any) (changed int, err error)
	Each(query string, args []any, yield func(sqlite.Row) bool) error
}

// session runs statements until one fails. After that they do nothing and return nothing,
// so the code above it checks err once, at the end.
type session struct {
	runner runner
	err    error
}

func (s *session) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// exec returns the number of rows changed.
func (s *session) exec(query string, args ...any) (changed int) {
	if s.err != nil {
		return 0
	}
	if changed, s.err = s.runner.Run(query, args); s.err != nil {
		return 0
	}
	return changed
}

// rows runs a query. The loop's body must not write to the tables that it reads.
func (s *session) rows(query string, args ...any) iter.Seq[sqlite.Row] {
	return func(yield func(sqlite.Row) bool) {
		if s.err == nil {
			s.fail(s.runner.Each(query, args, yield))
		}
	}
}

// number returns the first column of the first row.
func (s *session) number(query string, args ...any) (value int64, found bool) {
	for row := range s.rows(query, args...) {
		return row.ColumnInt64(0), true
	}
	return 0, false
}

func (s *session) exists(query string, args ...any) bool {
	_, found := s.number(query, args...)
	return found
}

// callerTx runs statements in a caller's transaction, which may come from any SQLite driver.
type callerTx struct {
	ctx context.Context
	tx  *sql.Tx
}

func (c callerTx) Run(query string, args []any) (int, error) {
	result, err := c.tx.ExecContext(c.ctx, query, args...)
	if err != nil {
		return 0, err
	}
	changed, err := result.RowsAffected()
	return int(changed), err
}

func (c callerTx) Each(query string, args []any, yield func(sqlite.Row) bool) error {
	rows, err := c.tx.QueryContext(c.ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	row, targets := make(scannedRow, len(columns)), make([]any, len(columns))
	for i := range row {
		targets[i] = &row[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil || !yield(row) {
			return err
		}
	}
	return rows.Err()
}

type scannedRow []any

func (r scannedRow) ColumnInt64(column int) int64 {
	value, _ := r[column].(int64)
	return value
}

func (r scannedRow) ColumnFloat(column int) float64 {
	value, _ := r[column].(float64)
	return value
}

func (r scannedRow) ColumnCount() int             { return len(r) }
func (r scannedRow) ColumnInt(column int) int     { return int(r.ColumnInt64(column)) }
func (r scannedRow) ColumnText(column int) string { return string(r.ColumnRawBlob(column)) }

func (r scannedRow) ColumnRawBlob(column int) []byte {
	if text, ok := r[column].(string); ok {
		return []byte(text)
	}
	value, _ := r[column].([]byte)
	return value
}

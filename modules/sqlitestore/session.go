package sqlitestore

import (
	"context"
	"database/sql"
	"iter"

	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// runner is a connection of the store's own, or a caller's transaction.
type runner interface {
	Run(query string, args []sqlite.Value) (changed int, err error)
	Each(query string, args []sqlite.Value, yield func(sqlite.Row) bool) error
}

// session runs statements until one fails. After that they do nothing and return nothing,
// so the code above it checks err once, at the end.
type session struct {
	runner runner
	err    error
	values []sqlite.Value // It is used again for each statement.
}

func (s *session) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// exec returns the number of rows changed.
func (s *session) exec(query string, args ...any) (changed int) {
	return s.execWith(query, s.valuesOf(args))
}

// execWith is exec for arguments that have been converted.
func (s *session) execWith(query string, values []sqlite.Value) (changed int) {
	if s.err != nil {
		return 0
	}
	changed, s.err = s.runner.Run(query, values)
	if s.err != nil {
		return 0
	}
	return changed
}

// valuesOf converts a statement's arguments. The result is valid until the next call.
func (s *session) valuesOf(args []any) []sqlite.Value {
	s.values = appendValues(s.values[:0], args...)
	return s.values
}

// appendValues converts arguments. Since they go no further as they are, they need no allocation.
func appendValues(values []sqlite.Value, args ...any) []sqlite.Value {
	for _, arg := range args {
		values = append(values, sqlite.ValueOf(arg))
	}
	return values
}

// rows runs a query. The loop's body must not write to the tables that it reads.
func (s *session) rows(query string, args ...any) iter.Seq[sqlite.Row] {
	return func(yield func(sqlite.Row) bool) {
		if s.err == nil {
			s.fail(s.runner.Each(query, s.valuesOf(args), yield))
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

func driverValues(values []sqlite.Value) []any {
	args := make([]any, len(values))
	for i := range values {
		args[i] = values[i].Plain()
	}
	return args
}

func (c callerTx) Run(query string, args []sqlite.Value) (int, error) {
	result, err := c.tx.ExecContext(c.ctx, query, driverValues(args)...)
	if err != nil {
		return 0, err
	}
	changed, err := result.RowsAffected()
	return int(changed), err
}

func (c callerTx) Each(query string, args []sqlite.Value, yield func(sqlite.Row) bool) error {
	rows, err := c.tx.QueryContext(c.ctx, query, driverValues(args)...)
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

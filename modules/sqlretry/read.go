package sqlretry

import (
	"context"
	"database/sql"
	"errors"
	"math"
)

// Source is what a query runs on: a [*DB], a type that embeds one, or a [Tx].
type Source interface {
	read(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error
}

func (db *DB) read(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	return db.Do(ctx, Read, func(ctx context.Context, conn *sql.Conn) error {
		rows, err := conn.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		return consume(rows, scan)
	})
}

func (tx Tx) read(ctx context.Context, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	return consume(rows, scan)
}

func consume(rows *sql.Rows, scan func(*sql.Rows) error) error {
	defer rows.Close()
	if err := scan(rows); err != nil {
		return err
	}
	return Drain(rows)
}

// Drain reads what is left of every result set and closes rows. An error can arrive after the last
// row, and closing early cancels the rest of the batch, so a result is good only once this returns nil.
func Drain(rows *sql.Rows) error {
	for rows.Next() || rows.NextResultSet() { //nolint:revive // Advancing is the work.
	}
	return errors.Join(rows.Err(), rows.Close())
}

// Query returns the rows of the first result set. If T is a struct, each column goes to the field
// with its name or `db` tag, in any letter case; otherwise the query must have one column.
// On a DB the query must change nothing, since it may run twice: see [ExecQuery].
func Query[T any](ctx context.Context, source Source, query string, args ...any) ([]T, error) {
	return collect[T](ctx, source, query, args, math.MaxInt, false)
}

// One is [Query] for the first row. With no row, the error is [sql.ErrNoRows].
func One[T any](ctx context.Context, source Source, query string, args ...any) (T, error) {
	return first(collect[T](ctx, source, query, args, 1, false))
}

// Scalar is [One] for the first column. Make T a pointer or a [sql.Null] if that can be NULL.
func Scalar[T any](ctx context.Context, source Source, query string, args ...any) (T, error) {
	return first(collect[T](ctx, source, query, args, 1, true))
}

func collect[T any](
	ctx context.Context, source Source, query string, args []any, limit int, scalar bool,
) (items []T, err error) {
	err = source.read(ctx, query, args, func(rows *sql.Rows) (err error) {
		items, err = scanRows[T](rows, limit, scalar)
		return err
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

func first[T any](items []T, err error) (item T, _ error) {
	if err != nil {
		return item, err
	}
	if len(items) == 0 {
		return item, sql.ErrNoRows
	}
	return items[0], nil
}

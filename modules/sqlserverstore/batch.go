package sqlserverstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/jobmill/jobmill/modules/sqlretry"
)

// The statements that set how long the following ones wait for a lock.
const (
	waitBriefly    = "wait briefly"
	waitForBatches = "wait for batches"
)

// batch is one round trip: the statements that a call needs, their parameters, and what to do with their results.
type batch struct {
	statements *statements
	setting    setting
	writes     bool // It may commit something.
	urgent     bool // It may use the connection that is kept for workers.

	names     []string
	args      []sql.NamedArg
	longTexts []string
	visitors  []func(*row) // One for each result set.
	waits     string       // The last statement that set how long to wait.

	answered bool // The server has begun to send results.
}

func (s *Store) newBatch(prefix string, inTx bool) *batch {
	b := &batch{statements: s.statements, setting: setting{inTx: inTx, snapshotReads: s.snapshotReads}}
	if !inTx {
		b.add("set options")
	}
	b.add("begin batch")
	b.set("prefix_text", prefix)
	b.set("clock_offset", s.clockOffset().Microseconds())
	return b
}

func (b *batch) add(name string) { b.names = append(b.names, name) }

// query adds a statement that gives one result set.
func (b *batch) query(name string, visit func(*row)) {
	b.add(name)
	b.visitors = append(b.visitors, visit)
}

// wait has the following statements wait for locks in the given way. A caller's transaction keeps its own.
func (b *batch) wait(how string) {
	if !b.setting.inTx && b.waits != how {
		b.waits = how
		b.add(how)
	}
}

// set gives a parameter its value, which is a string or an integer. The driver would declare a string with its
// exact length, and the server compiles and caches one plan for each declaration.
func (b *batch) set(name string, value any) {
	if text, ok := value.(string); ok {
		value = mssql.NVarCharMax(text)
	}
	b.args = append(b.args, sql.Named(name, value))
}

// setRows gives a parameter one row for each item, and reports whether there are any.
func setRows[T any](b *batch, parameter string, items []T, encode func(row *table, n int, item T)) bool {
	if len(items) == 0 {
		return false
	}
	rows := &table{batch: b}
	for n, item := range items {
		encode(rows.row(), n, item)
	}
	b.set(parameter, rows.String())
	return true
}

// text returns the batch's T-SQL and all its parameters.
func (b *batch) text() (string, []sql.NamedArg, error) {
	names, args, in := b.names, b.args, b.setting
	if len(b.longTexts) > 0 {
		in.longTexts = true
		names = slices.Insert(slices.Clone(names), 1, "load long texts")
		args = append(slices.Clone(args), sql.Named("long_texts", mssql.NVarCharMax(`["`+strings.Join(b.longTexts, `","`)+`"]`)))
	}
	var text strings.Builder
	text.WriteString("/* jobmill */\n")
	for _, name := range names {
		statement, err := b.statements.compact(name, in)
		if err != nil {
			return "", nil, err
		}
		text.WriteString(statement)
	}
	return text.String(), args, nil
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// send makes the round trip.
func (b *batch) send(ctx context.Context, on querier) error {
	text, named, err := b.text()
	if err != nil {
		return err
	}
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = arg
	}
	rows, err := on.QueryContext(ctx, text, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	b.answered = true
	for i, visit := range b.visitors {
		if i > 0 && !rows.NextResultSet() {
			if err := rows.Err(); err != nil {
				return err
			}
			return errors.New("the server's answer ends too soon")
		}
		if err := visitRows(rows, visit); err != nil {
			return err
		}
	}
	// An error can follow the last row, and a batch that is not read to its end is cancelled.
	return sqlretry.Drain(rows)
}

func visitRows(rows *sql.Rows, visit func(*row)) error {
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values := make([]any, len(columns))
	targets := make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		r := row{values: values}
		visit(&r)
		if r.err != nil {
			return fmt.Errorf("a row is not as the store wrote it: %w", r.err)
		}
	}
	return rows.Err()
}

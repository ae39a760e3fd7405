package sqlserverstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlretry"
)

// call is one batch with its parameters.
type call struct {
	variant
	prefix string
	args   []any
	long   longTexts
	// read consumes the batch's result sets. It is called again, from scratch, if the call is repeated.
	read func(*results)
}

// arg names a parameter. The driver would declare a string with its exact length, and the server
// compiles and caches one plan for each declaration.
func arg(name string, value any) any {
	if text, ok := value.(string); ok {
		value = mssql.NVarCharMax(text)
	}
	return sql.Named(name, value)
}

type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// send makes the one round trip of a call.
func (s *Store) send(ctx context.Context, on querier, c call) error {
	c.variant.long = len(c.long) > 0
	batch, err := s.batches.text(c.variant)
	if err != nil {
		return err
	}
	args := append([]any{arg("prefix_text", c.prefix), arg("skew", s.clockOffset().Microseconds()), arg("first_stamp", rand.Int64N(1<<62))}, c.args...)
	if c.variant.long {
		args = append(args, arg("long_texts", c.long.String()))
	}
	rows, err := on.QueryContext(ctx, batch, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	r := &results{rows: rows}
	if c.read != nil {
		c.read(r)
	}
	// An error can follow the last row, and a batch that is not read to its end is cancelled.
	return errors.Join(r.err, sqlretry.Drain(rows), rows.Err())
}

// results walks a batch's result sets.
type results struct {
	rows    *sql.Rows
	started bool
	err     error
}

// each scans every row of the next result set into targets, and calls visit, if that is not nil.
func (r *results) each(visit func(), targets ...any) {
	if r.err != nil || r.started && !r.rows.NextResultSet() {
		return
	}
	for r.started = true; r.err == nil && r.rows.Next(); {
		if r.err = r.rows.Scan(targets...); r.err == nil && visit != nil {
			visit()
		}
	}
}

// read runs a call that changes nothing. Reads can wait on open transactions, so they leave a turn to writes.
func (s *Store) read(ctx context.Context, c call) error {
	return inTurn(ctx, s.readTurns, func() error { return s.limited(ctx, sqlretry.Read, c) })
}

// write runs a call that is safe to repeat.
func (s *Store) write(ctx context.Context, c call) error {
	return s.limited(ctx, sqlretry.Idempotent, c)
}

// limited leaves one of the store's connections to workers' exchanges.
func (s *Store) limited(ctx context.Context, rule sqlretry.Rule, c call) error {
	return inTurn(ctx, s.turns, func() error { return s.urgent(ctx, rule, c) })
}

func inTurn(ctx context.Context, turns chan struct{}, fn func() error) error {
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
		return fn()
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", queue.ErrBusy, ctx.Err())
	}
}

func (s *Store) urgent(ctx context.Context, rule sqlretry.Rule, c call) error {
	if s.closed.Load() {
		return errors.New("sqlserverstore: the store is closed")
	}
	if s.cfg.ReadOnly && rule != sqlretry.Read {
		return errReadOnly
	}
	return attempt(ctx, s.own, rule, func(ctx context.Context, conn *sql.Conn) error {
		err := s.send(ctx, conn, c)
		if sqlretry.HasNumber(err, errDuplicateKey) { // A repeat of this call won the race, and is seen this time.
			err = s.send(ctx, conn, c)
		}
		if _, broken := errors.AsType[mssql.StreamError](err); broken {
			s.borrower.breaks.Add(1)
		}
		return err
	})
}

const errDuplicateKey = 2627

var errReadOnly = errors.New("sqlserverstore: the store is read-only; use it only as queue.Config.Reader")

// refusal is an error that comes from the work itself, and that says nothing about the database.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// attempt runs fn through sqlretry, and marks what is left for the queue to try again.
func attempt(ctx context.Context, db *sqlretry.DB, rule sqlretry.Rule, fn func(context.Context, *sql.Conn) error) error {
	unanswered, connected := false, false
	err := db.Do(ctx, rule, func(ctx context.Context, conn *sql.Conn) error {
		err := fn(ctx, conn)
		connected, unanswered = true, unanswered || !answered(err)
		return err
	})
	if r, ok := errors.AsType[refusal](err); ok && !unanswered {
		return r.error
	}
	switch {
	case err == nil:
		return nil
	case unanswered && rule != sqlretry.Read:
		return fmt.Errorf("%w: %w", queue.ErrNoReply, err)
	case unanswered, sqlretry.IsTransient(err), sqlretry.HasNumber(err, errLockRefused, errDuplicateKey), !connected && unreachable(err):
		return fmt.Errorf("%w: %w", queue.ErrBusy, err)
	}
	return err
}

// unreachable tells a server that may come back from a connection string or login that will not get better.
func unreachable(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, context.Canceled) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, driver.ErrBadConn)
}

// answered reports whether the fate of a batch is known.
func answered(err error) bool {
	const fatalClass = 20
	if _, refused := errors.AsType[refusal](err); err == nil || refused {
		return true
	}
	server, ok := errors.AsType[mssql.Error](err)
	// Even a deadlock leaves doubt, since it can hit the read that follows a batch's commit.
	return ok && server.Class < fatalClass && !sqlretry.IsTransient(err)
}

package pgstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

// Transact implements [driver.Store]. It runs on the program's pool, at the database's default isolation level.
func (s *Store) Transact(ctx context.Context, body func(*sql.Tx, driver.Tables) error) error {
	return s.transact(ctx, func(conn *sql.Conn, tables *txTables) (committing bool, _ error) {
		tx, err := conn.BeginTx(ctx, nil)
		if err != nil {
			return false, err
		}
		defer tx.Rollback()
		tables.send = sendInSQL(tx)
		if err := body(tx, tables); err != nil {
			return false, err
		}
		return true, tx.Commit()
	})
}

// Complete is [queue.Complete] with a pgx transaction, which it begins with the given options.
// After a deadlock or a serialization failure it calls effect again.
func (s *Store) Complete(ctx context.Context, options pgx.TxOptions, effect func(pgx.Tx) error) error {
	transact := func(ctx context.Context, body func(pgx.Tx, driver.Tables) error) error {
		return s.transact(ctx, func(conn *sql.Conn, tables *txTables) (committing bool, _ error) {
			err := conn.Raw(func(raw any) error {
				tx, err := pgxOf(raw).BeginTx(ctx, options)
				if err != nil {
					return err
				}
				defer func() { _ = tx.Rollback(ctx) }() // If that fails, pgx closes the connection.
				tables.send = sendInPgx(tx)
				if err := body(tx, tables); err != nil {
					return err
				}
				committing = true
				return tx.Commit(ctx)
			})
			return committing, err
		})
	}
	return queue.CompleteIn(ctx, transact, effect)
}

// pgxOf returns the connection behind one of the program's pool, which [New] has checked.
func pgxOf(raw any) *pgx.Conn { return raw.(*stdlib.Conn).Conn() }

// crowdedFor is how long after the server has refused the store a connection the handlers give theirs back to it.
const crowdedFor = 2 * time.Second

// transact gives run a connection of the program's pool, and classifies what goes wrong.
func (s *Store) transact(ctx context.Context, run func(*sql.Conn, *txTables) (committing bool, _ error)) error {
	if s.cfg.ReadOnly {
		return errReadOnly
	}
	conn, err := s.awaitConnection(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var raw *pgconn.PgConn
	if err := conn.Raw(func(c any) error {
		raw = pgxOf(c).PgConn()
		return nil
	}); err != nil {
		return classifyConnect(err)
	}
	// An effect that has run COMMIT or ROLLBACK would leave the job's success to be stored by itself.
	tables := &txTables{store: s, added: map[string]bool{}, ended: func() bool { return raw.TxStatus() == 'I' }}
	committing, err := run(conn, tables)

	crowdedAt := s.crowdedAt.Load()
	lost := false
	_ = conn.Raw(func(any) error {
		lost = raw.IsClosed()
		if hasCode(err, readOnlyTransaction) || crowdedAt != nil && time.Since(*crowdedAt) < crowdedFor {
			return sqldriver.ErrBadConn // The pool closes it.
		}
		return nil
	})
	lost = lost || errors.Is(err, sqldriver.ErrBadConn) || hasCode(err, connectionException, operatorIntervention)
	switch {
	case err == nil:
		for prefix := range tables.added {
			s.notifier.announce(prefix, 0)
		}
		return nil
	case committing && unanswered(err):
		return fmt.Errorf("%w: %w", driver.ErrNoReply, err)
	case ctx.Err() == nil && (lost || hasCode(err, transactionRollback, readOnlyTransaction)):
		return fmt.Errorf("%w: %w", driver.ErrBusy, err)
	}
	return err
}

// awaitConnection takes a connection from the program's pool. While the server has none to spare,
// callers wait their turn, and one at a time asks again.
func (s *Store) awaitConnection(ctx context.Context) (*sql.Conn, error) {
	if len(s.refused) == 0 {
		conn, err := s.db.Conn(ctx)
		if !hasCode(err, tooManyConnections) {
			return conn, classifyConnect(err)
		}
	}
	select {
	case s.refused <- struct{}{}:
		defer func() { <-s.refused }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	for {
		conn, err := s.db.Conn(ctx)
		if !hasCode(err, tooManyConnections) {
			return conn, classifyConnect(err)
		}
		if cause := work.Sleep(ctx, 10*time.Millisecond); cause != nil {
			return nil, fmt.Errorf("%w: %w", cause, err)
		}
	}
}

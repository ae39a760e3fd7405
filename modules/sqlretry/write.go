package sqlretry

import (
	"context"
	"database/sql"
)

// Tx is an open transaction. [Query], [One] and [Scalar] run once on it, since a failure may have
// rolled back more than one statement. Wrap a transaction of your own as Tx{tx}.
type Tx struct{ *sql.Tx }

type commitError struct{ cause error }

func (e commitError) Error() string { return "commit: " + e.cause.Error() }
func (e commitError) Unwrap() error { return e.cause }

// Transact runs fn in a READ COMMITTED transaction, and commits if fn returns nil. After a deadlock,
// or any other transient failure before the commit, it runs all of fn again in a new transaction.
// So fn should have no effect outside the database, must return the errors that it meets, and must not
// commit. The command timeout covers the whole attempt, and a timeout is not retried.
func (db *DB) Transact(ctx context.Context, fn func(context.Context, Tx) error) error {
	return db.TransactAt(ctx, sql.LevelReadCommitted, fn)
}

// TransactAt is [DB.Transact] at the given isolation level.
func (db *DB) TransactAt(ctx context.Context, level sql.IsolationLevel, fn func(context.Context, Tx) error) error {
	if level == sql.LevelDefault {
		level = sql.LevelReadCommitted // To the driver, the default is whatever the connection's last user left.
	}
	return db.Do(ctx, transaction, func(ctx context.Context, conn *sql.Conn) error {
		tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: level})
		if err != nil {
			return err
		}
		if level != sql.LevelReadCommitted {
			defer restoreIsolation(ctx, conn)
		}
		defer tx.Rollback()
		if err := fn(ctx, Tx{tx}); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := tx.Commit(); err != nil {
			return commitError{err}
		}
		return nil
	})
}

// restoreIsolation keeps a level from outliving its transaction: SQL Server leaves it set for the connection's next user.
func restoreIsolation(ctx context.Context, conn *sql.Conn) {
	if _, err := conn.ExecContext(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
		discard(conn)
	}
}

// Exec runs a statement or a batch and returns the number of rows that it changed. It uses a
// transaction, so that no part of a batch is applied twice. For a statement that cannot run in one,
// or to save two round trips, use [DB.Do] with [Write].
func (db *DB) Exec(ctx context.Context, query string, args ...any) (changed int64, err error) {
	err = db.Transact(ctx, func(ctx context.Context, tx Tx) error {
		result, err := tx.ExecContext(ctx, query, args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return changed, nil
}

// Transactor is a [*DB], or a type that embeds one.
type Transactor interface {
	Transact(ctx context.Context, fn func(context.Context, Tx) error) error
}

// ExecQuery is [DB.Exec] for a write that returns rows, such as one with an OUTPUT clause.
func ExecQuery[T any](ctx context.Context, db Transactor, query string, args ...any) (rows []T, err error) {
	err = db.Transact(ctx, func(ctx context.Context, tx Tx) (err error) {
		rows, err = Query[T](ctx, tx, query, args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

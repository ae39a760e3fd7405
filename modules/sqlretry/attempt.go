package sqlretry

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/work"
)

// attempt calls fn once, and keeps a connection that it cannot trust from returning to the pool.
func (db *DB) attempt(ctx context.Context, previous fault, fn func(context.Context, *sql.Conn) error) (fault, error) {
	conn, err := db.acquire(ctx, previous)
	if err != nil {
		return connectFault(err), err
	}
	_, timeout := db.timeouts()
	command, cancel := context.WithTimeoutCause(ctx, timeout, ErrTimeout)
	reusable := false
	defer func() {
		cancel() // Closing waits for open rows, which this ends.
		if !reusable {
			discard(conn)
		}
		_ = conn.Close()
	}()

	err = work.Isolate(func() error { return fn(command, conn) })
	if err == nil {
		reusable = true
		return none, nil
	}
	if _, panicked := errors.AsType[*work.PanicError](err); panicked {
		return none, err // What fn has left on the connection is unknown.
	}
	fault := serverFault(err)
	switch {
	case fault != none:
	case command.Err() != nil && ctx.Err() == nil:
		fault, err = timedOut, fmt.Errorf("%w after %v: %w", ErrTimeout, timeout, err)
	case command.Err() != nil:
		fault = cancelled
	case !alive(conn):
		fault = broken
	}
	reusable = command.Err() == nil && !fault.losesConnection()
	return fault, err
}

// acquire takes a connection from the pool. What broke one connection has usually broken the idle
// ones too, so after such a fault it throws those away until one answers, at no attempt's cost.
// A former primary still answers, so after its refusal none of them is kept.
func (db *DB) acquire(ctx context.Context, previous fault) (*sql.Conn, error) {
	timeout, _ := db.timeouts()
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	suspects := 0
	if previous.losesConnection() {
		suspects = db.pool.Stats().Idle
	}
	for ; ; suspects-- {
		conn, err := db.pool.Conn(wait)
		if err != nil {
			if stats := db.pool.Stats(); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
				err = fmt.Errorf("no connection after %v, with %d in use and a limit of %d: %w", timeout, stats.InUse,
					stats.MaxOpenConnections, err)
			}
			return nil, err
		}
		if suspects == 0 || previous != misdirected && conn.PingContext(wait) == nil {
			return conn, nil
		}
		discard(conn)
	}
}

// alive asks the driver, since an I/O error in fn's result may be about something else than the database.
func alive(conn *sql.Conn) bool {
	return conn.Raw(func(raw any) error {
		if validator, ok := raw.(driver.Validator); ok && !validator.IsValid() {
			return driver.ErrBadConn
		}
		return nil
	}) == nil
}

func discard(conn *sql.Conn) { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }

// Package sqlretry runs SQL Server commands, and runs them again after a failure that time can cure:
// a deadlock, a lock timeout, throttling, a failover or a broken connection.
//
// Reads ([Query], [One], [Scalar]) may always be repeated. Writes ([DB.Exec], [ExecQuery],
// [DB.Transact]) run in a transaction and are repeated only when it is known to have rolled back.
// When that cannot be known, the error wraps [ErrOutcomeUnknown].
package sqlretry

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// These are the defaults of [Config].
const (
	DefaultMaxAttempts    = 10
	DefaultCommandTimeout = 30 * time.Second
	DefaultConnectTimeout = 30 * time.Second
)

var (
	// ErrOutcomeUnknown is in the error of a write that may or may not have been applied.
	ErrOutcomeUnknown = errors.New("the write may or may not have been applied, so it was not repeated")
	// ErrTimeout is in the error of an attempt that ran past its command timeout.
	ErrTimeout = errors.New("command timed out")
)

// Config tunes a [DB]. The zero value is ready to use.
type Config struct {
	MaxAttempts    int           // Attempts in all, the first included. Zero means 10.
	CommandTimeout time.Duration // Bounds each attempt, once it has a connection. Zero means 30 s.
	ConnectTimeout time.Duration // Bounds each attempt's wait for a connection. Zero means 30 s.

	// Backoff is the wait after contention, a timeout or a broken connection. Zero means 100 ms, doubling to 10 s.
	Backoff work.Backoff
	// OutageBackoff is the wait when the server says that it is busy or unavailable. Zero means 5 s, doubling to 1 min.
	OutageBackoff work.Backoff

	// PoolTimeouts reports the timeouts of a connection string that can change while the pool lives.
	// They stand in for the two fields above where those are zero. Nil means none.
	PoolTimeouts func() (connect, command time.Duration)

	Telemetry work.Telemetry // Its logger gets a warning for each repeat.
}

// DB runs commands on a pool, with retries. It is safe for concurrent use.
type DB struct {
	pool *sql.DB
	cfg  Config
}

// New checks cfg and returns a DB over pool, which stays the caller's to close.
func New(pool *sql.DB, cfg Config) (*DB, error) {
	switch {
	case pool == nil:
		return nil, errors.New("sqlretry: the pool is nil; pass an open *sql.DB")
	case cfg.MaxAttempts < 0:
		return nil, fmt.Errorf("sqlretry: MaxAttempts is %d; set it to 1 or more, or omit it for 10", cfg.MaxAttempts)
	case cfg.CommandTimeout < 0:
		return nil, fmt.Errorf("sqlretry: CommandTimeout is %v; set it above 0, or omit it for 30s", cfg.CommandTimeout)
	case cfg.ConnectTimeout < 0:
		return nil, fmt.Errorf("sqlretry: ConnectTimeout is %v; set it above 0, or omit it for 30s", cfg.ConnectTimeout)
	}
	cfg.MaxAttempts = cmp.Or(cfg.MaxAttempts, DefaultMaxAttempts)
	cfg.Backoff = cmp.Or(cfg.Backoff, work.Backoff{Initial: 100 * time.Millisecond, Max: 10 * time.Second})
	cfg.OutageBackoff = cmp.Or(cfg.OutageBackoff, work.Backoff{Initial: 5 * time.Second, Max: time.Minute})
	if err := cfg.Backoff.Validate(); err != nil {
		return nil, fmt.Errorf("sqlretry: %w", err)
	}
	if err := cfg.OutageBackoff.Validate(); err != nil {
		return nil, fmt.Errorf("sqlretry: in OutageBackoff, %w", err)
	}
	return &DB{pool: pool, cfg: cfg}, nil
}

// SQL returns the pool. Calls made on it are neither retried nor timed out.
func (db *DB) SQL() *sql.DB { return db.pool }

// WithTimeout returns a DB on the same pool with another command timeout. Zero or less means the default.
func (db *DB) WithTimeout(timeout time.Duration) *DB {
	clone := *db
	clone.cfg.CommandTimeout = max(timeout, 0)
	return &clone
}

func (db *DB) timeouts() (connect, command time.Duration) {
	if db.cfg.PoolTimeouts != nil {
		connect, command = db.cfg.PoolTimeouts()
	}
	return cmp.Or(db.cfg.ConnectTimeout, connect, DefaultConnectTimeout), cmp.Or(db.cfg.CommandTimeout, command,
		DefaultCommandTimeout)
}

// Do calls fn with a connection of its own, and again after each failure that rule allows.
// fn must use the context that it is given, and close its rows and transactions before it returns.
// If it panics, the error is a [*work.PanicError], and it is not called again.
func (db *DB) Do(ctx context.Context, rule Rule, fn func(context.Context, *sql.Conn) error) error {
	var previous fault
	for attempt := 1; ; attempt++ {
		fault, err := db.attempt(ctx, previous, fn)
		if err == nil {
			return nil
		}
		retry, unknown := rule.judge(fault, err)
		switch {
		case unknown:
			return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
		case !retry || ctx.Err() != nil:
			return err
		case attempt == db.cfg.MaxAttempts:
			return fmt.Errorf("attempt %d of %d failed: %w", attempt, attempt, err)
		}
		delay := db.cfg.Backoff.Delay(attempt)
		if kind := serverFault(err); kind == throttled || kind == unavailable {
			delay = db.cfg.OutageBackoff.Delay(attempt)
		}
		db.cfg.Telemetry.Log().LogAttrs(ctx, slog.LevelWarn, "SQL command failed and will be retried",
			slog.Int("attempt", attempt), slog.Duration("retry_in", delay), db.cfg.Telemetry.ErrorAttr(err))
		if cause := work.Sleep(ctx, delay); cause != nil {
			return fmt.Errorf("%w; the last attempt ended with: %w", cause, err)
		}
		previous = fault
	}
}

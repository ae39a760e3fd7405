// Package pgstore keeps a jobmill queue in PostgreSQL 14 or later, where the workers of many machines
// can share it. Each call of the store is one round trip, and each commit is flushed before it is confirmed.
package pgstore

import (
	"context"
	"database/sql"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/jobmill/jobmill/modules/queue"
)

// DefaultSchema is the schema of the queue's tables unless [Config.Schema] names another.
const DefaultSchema = "jobmill"

// Config tunes a [Store]. The zero value is ready to use.
type Config struct {
	Schema string // Up to 50 ASCII letters, digits and underscores. Empty means "jobmill".
	// NoMigrate makes it an error if the tables are missing or outdated, in place of creating or
	// upgrading them. A DBA can run [MigrationSQL] instead.
	NoMigrate bool
	// ReadOnly is NoMigrate for a store that cannot write, to serve as [queue.Config.Reader] from a replica.
	ReadOnly bool
	// Password, if it is set, gives the password for each connection that the store makes. Use it for one
	// that changes, such as a Microsoft Entra token.
	Password Password

	// ClockOffset is added to the server's clock, so that a test can move time. Nil means none.
	ClockOffset func() time.Duration
}

// Password returns the password for a new connection.
type Password func(context.Context) (string, error)

// Store is a [queue.Store] on PostgreSQL. It is safe for concurrent use.
type Store struct {
	cfg      Config
	sql      *statements
	server   server
	notifier *notifier

	pool  *pgxpool.Pool // The store's own connections.
	turns chan struct{} // It bounds the calls that are not a worker's own.

	db        *sql.DB // The program's pool, on which Complete runs.
	ownsDB    bool
	refused   chan struct{}             // It holds a token while a handler waits for the server to allow a connection.
	crowdedAt atomic.Pointer[time.Time] // When the server last had no connection for the store itself.

	openedAt    time.Time
	mergedAllAt atomic.Int64 // Since openedAt.
	lanesRead   atomic.Bool  // A worker has looked at the open lanes since the last claim.

	closed    atomic.Bool
	closeOnce sync.Once
}

var _ queue.Store = (*Store)(nil)

// DB returns the program's pool on the queue's database, for its own tables and for EnqueueTx.
func (s *Store) DB() *sql.DB { return s.db }

// PollInterval implements [queue.Store]. Most jobs need no poll, since their enqueue sends a notification.
func (s *Store) PollInterval() time.Duration { return 100 * time.Millisecond }

// Close closes the connections that the store has made. Stop workers first.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		s.notifier.close()
		s.closed.Store(true)
		if s.ownsDB {
			err = s.db.Close()
		}
		s.pool.Close()
	})
	return err
}

func (s *Store) skew() int64 {
	if s.cfg.ClockOffset == nil {
		return 0
	}
	return s.cfg.ClockOffset().Microseconds()
}

// Package sqlserverstore keeps a jobmill queue in SQL Server 2019 or later, or Azure SQL, where the workers
// of many machines can share it. Each store call is one round trip.
package sqlserverstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/work"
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
	ReadOnly  bool
	Telemetry work.Telemetry

	// ClockOffset is added to the server's clock, so that a test can move time. Nil means none.
	ClockOffset func() time.Duration
}

// Store is a [queue.Store] on SQL Server. It is safe for concurrent use.
type Store struct {
	cfg     Config
	batches *batches

	own       *sqlretry.DB // The store's private connections.
	borrower  *borrower
	turns     chan struct{} // Bounds the calls that are not a worker's own.
	readTurns chan struct{}
	handlers  *sqlretry.DB // The program's pool, on which Complete runs.
	poolSize  int          // Its limit, before the store borrowed from it; 0 means none.
	closers   []func() error

	warnOnce sync.Once
	closed   atomic.Bool
}

var _ queue.Store = (*Store)(nil)

// IsConnectionString tells a connection string from the path of a SQLite file, for programs that take either.
// It errs toward the first, so that a mistyped string is refused and never becomes a file's name.
func IsConnectionString(database string) bool {
	return regexp.MustCompile(`(?i)^\s*\w\w+://|(^|;)\s*(server|data source|addr|address|network address|password|pwd)\s*=|=.*;.*=`).MatchString(database)
}

// Open opens a store from a connection string, in ADO.NET's form or as a URL; see package sqlfactory,
// which it also uses for token logins. [Store.Close] closes the pool that it makes.
func Open(ctx context.Context, connectionString string, cfg Config) (*Store, error) {
	credentials := credential.New(credential.Config{Telemetry: cfg.Telemetry})
	pool, err := sqlfactory.Open(sqlfactory.Config{
		Name: "the queue's database", ConnectionString: sqlfactory.Fixed(connectionString), Credential: sqlfactory.Credentials(credentials), Telemetry: cfg.Telemetry,
	})
	if err != nil {
		return nil, fmt.Errorf("sqlserverstore: %w", err)
	}
	s, err := New(ctx, pool.SQL(), cfg)
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	s.closers = append(s.closers, pool.Close, func() error {
		credentials.Close()
		return nil
	})
	return s, nil
}

// New opens a store on the program's own go-mssqldb pool, such as the SQL() of a sqlfactory database,
// and creates or upgrades its tables; several nodes may do so at once. The pool stays the caller's.
//
// The store keeps up to [MaxConnections] of the pool's connections to itself, and raises the pool's limit
// by as many while it does, so that handlers which use up the pool cannot hold up a lease's renewal.
func New(ctx context.Context, db *sql.DB, cfg Config) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlserverstore: the pool is nil; pass a *sql.DB, or use Open")
	}
	cfg.Schema = cmp.Or(cfg.Schema, DefaultSchema)
	batches, err := newBatches(cfg.Schema)
	if err != nil {
		return nil, err
	}
	borrower := &borrower{source: db}
	private := borrower.privatePool()
	s := &Store{
		cfg: cfg, batches: batches, borrower: borrower, closers: []func() error{private.Close},
		turns: make(chan struct{}, MaxConnections-1), readTurns: make(chan struct{}, MaxConnections-2),
	}

	// The queue goes on trying for as long as it should, so these retries are few and quick.
	quick := work.Backoff{Initial: 20 * time.Millisecond, Max: time.Second}
	retry := sqlretry.Config{MaxAttempts: 4, Backoff: quick, OutageBackoff: work.Backoff{Max: 2 * time.Second}, CommandTimeout: 10 * time.Minute, Telemetry: cfg.Telemetry}
	if s.own, err = sqlretry.New(private, retry); err == nil {
		s.handlers, err = sqlretry.New(db, retry)
	}
	if err == nil {
		err = s.migrate(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("sqlserverstore: open the schema %s: %w", cfg.Schema, err), s.Close())
	}
	s.poolSize = borrower.resize(0)
	cfg.Telemetry.Log().Info("the queue is on SQL Server", "schema", cfg.Schema, "own_connections", MaxConnections, "handler_pool_size", s.poolSize)
	return s, nil
}

// DB returns the program's pool on the queue's database, for its own tables and for EnqueueTx.
func (s *Store) DB() *sql.DB { return s.handlers.SQL() }

// PollInterval implements [queue.Store]. With renewals and upkeep, an idle worker stays under five queries a second.
func (s *Store) PollInterval() time.Duration { return 225 * time.Millisecond }

// Close closes the store's connections. Stop workers first.
func (s *Store) Close() (err error) {
	s.closed.Store(true)
	for _, closer := range s.closers {
		err = errors.Join(err, closer())
	}
	return err
}

func (s *Store) clockOffset() time.Duration {
	if s.cfg.ClockOffset == nil {
		return 0
	}
	return s.cfg.ClockOffset()
}

func (s *Store) warnOfSmallPool(slots int) {
	if s.poolSize > 0 && s.poolSize < slots {
		s.warnOnce.Do(func() {
			s.cfg.Telemetry.Log().Warn("the pool that handlers share is smaller than the worker's slot count, so handlers that use it will wait for each other; raise Max Pool Size or lower Slots",
				"pool_size", s.poolSize, "slots", slots)
		})
	}
}

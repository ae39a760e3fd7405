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
	"time"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlfactory"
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
	cfg           Config
	statements    *statements
	snapshotReads bool // The database had READ_COMMITTED_SNAPSHOT on when the store was opened.

	db          *sql.DB // The program's pool, on which Transact runs.
	connections *connections
	closers     []func() error
	warnOnce    sync.Once
}

var _ queue.Store = (*Store)(nil)

// IsConnectionString tells a connection string from the path of a SQLite file, for programs that take either.
// It errs toward the first, so that a mistyped string is refused and never becomes a file's name.
func IsConnectionString(database string) bool {
	const keys = `server|data source|addr|address|network address|password|pwd`
	return regexp.MustCompile(`(?i)^\s*\w\w+://|(^|;)\s*(` + keys + `)\s*=|=.*;.*=`).MatchString(database)
}

// Open opens a store from a connection string, in ADO.NET's form or as a URL; see package sqlfactory,
// which it also uses for token logins. [Store.Close] closes the pool that it makes.
func Open(ctx context.Context, connectionString string, cfg Config) (*Store, error) {
	credentials := credential.New(credential.Config{Telemetry: cfg.Telemetry})
	pool, err := sqlfactory.Open(sqlfactory.Config{
		Name: "the queue's database", ConnectionString: sqlfactory.Fixed(connectionString),
		Credential: sqlfactory.Credentials(credentials), Telemetry: cfg.Telemetry,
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
// The store uses up to [MaxConnections] for itself. Beside a pool of sqlfactory it opens them apart. From any other
// pool it borrows them, and if that has a limit of 2 or more it keeps one, so that handlers which use up the pool
// cannot hold up a lease's renewal.
func New(ctx context.Context, db *sql.DB, cfg Config) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlserverstore: the pool is nil; pass a *sql.DB, or use Open")
	}
	cfg.Schema = cmp.Or(cfg.Schema, DefaultSchema)
	statements, err := newStatements(cfg.Schema)
	if err != nil {
		return nil, err
	}
	s := &Store{cfg: cfg, statements: statements, db: db, connections: newConnections(db)}
	s.closers = append(s.closers, s.connections.close)
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("sqlserverstore: open the schema %s: %w", cfg.Schema, err), s.Close())
	}
	poolSize := db.Stats().MaxOpenConnections
	log := cfg.Telemetry.Log()
	log.InfoContext(ctx, "the queue is on SQL Server",
		"schema", cfg.Schema, "own_connections", MaxConnections, "handler_pool_size", poolSize)
	if poolSize == 1 && !s.connections.owned {
		log.WarnContext(ctx, "the queue shares a pool of one connection, so a handler that holds it holds up renewals; "+
			"raise the pool's limit, or use Open")
	}
	return s, nil
}

// DB returns the program's pool on the queue's database, for its own tables and for EnqueueTx.
func (s *Store) DB() *sql.DB { return s.db }

// PollInterval implements [queue.Store]. With renewals and upkeep, an idle worker stays under five queries a second.
func (s *Store) PollInterval() time.Duration { return 250 * time.Millisecond }

// Close closes the store's connections. Stop workers first.
func (s *Store) Close() (err error) {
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

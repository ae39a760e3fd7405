package pgstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// MaxConnections is the most connections that a store uses for itself, whatever the slot count.
// One listens for other processes, and one is kept for workers' exchanges.
const MaxConnections = 4

const (
	pooledConnections = MaxConnections - 1
	sharedConnections = pooledConnections - 1
)

// ownPool returns the settings of the store's own connections, which log in as the program's do.
func ownPool(program *pgxpool.Config) *pgxpool.Config {
	own := program.Copy()
	own.MaxConns, own.MinConns, own.MinIdleConns = pooledConnections, 0, 0
	own.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // The queue repeats a call that fails.
	own.ConnConfig.Tracer = nil                                                            // It would be shown every payload.
	own.ConnConfig.DescriptionCacheCapacity = max(own.ConnConfig.DescriptionCacheCapacity, 32)
	own.ConnConfig.StatementCacheCapacity = max(own.ConnConfig.StatementCacheCapacity, 32)
	own.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // It is safe behind a pooler. See [probe].
	return own
}

// Read implements [driver.Reader].
func (s *Store) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	if query.Open != nil {
		s.lanesRead.Store(true)
	}
	return s.read(ctx, s.own(query.Urgent, false), prefix, query)
}

// Write implements [driver.Tables].
func (s *Store) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	written, err := s.write(ctx, s.own(change.Worker != nil, true), prefix, change, false)
	if err == nil && addsJobs(change) {
		s.notifier.announce(prefix, 0)
	}
	return written, err
}

// own returns a sender on the store's own connections. Only an urgent one can take the last of them.
func (s *Store) own(urgent, writes bool) sender {
	return func(ctx context.Context, statements []statement) error {
		return s.withConnection(ctx, urgent, func(conn *pgx.Conn) error {
			batch := batchOf(statements, writes && s.server.strictIsolation)
			err := conn.SendBatch(ctx, batch).Close()
			return classify(err, writes, conn.IsClosed())
		})
	}
}

func (s *Store) withConnection(ctx context.Context, urgent bool, use func(*pgx.Conn) error) error {
	if s.closed.Load() {
		return errClosed
	}
	if !urgent {
		select {
		case s.turns <- struct{}{}:
			defer func() { <-s.turns }()
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", driver.ErrBusy, ctx.Err())
		}
	}
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		if hasCode(err, tooManyConnections) {
			s.crowdedAt.Store(new(time.Now()))
		}
		return classifyConnect(err)
	}
	err = use(conn.Conn())
	// What broke one connection, or made it read-only, has usually done the same to the idle ones.
	spoiled := hasCode(err, readOnlyTransaction) || conn.Conn().IsClosed() && !errors.Is(ctx.Err(), context.Canceled)
	conn.Release()
	if spoiled {
		s.pool.Reset()
	}
	return err
}

// batchOf queues statements for one round trip, in which they form one transaction.
func batchOf(statements []statement, setIsolation bool) *pgx.Batch {
	batch := &pgx.Batch{}
	if setIsolation {
		batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	}
	for _, one := range statements {
		batch.Queue(one.sql, one.args...).Query(func(rows pgx.Rows) error { return one.scan(rows) })
	}
	if setIsolation {
		batch.Queue("COMMIT")
	}
	return batch
}

// resultRows is what pgx's rows and those of database/sql have in common.
type resultRows interface {
	Next() bool
	Scan(fields ...any) error
	Err() error
}

func (s statement) scan(rows resultRows) error {
	for rows.Next() {
		if err := rows.Scan(s.fields...); err != nil {
			return err
		}
		if s.visit != nil {
			s.visit()
		}
	}
	return rows.Err()
}

// server is what the store has found out about the other end of its connections.
type server struct {
	pooled          bool // A pooler such as PgBouncer stands in between.
	strictIsolation bool // Transactions are stricter than READ COMMITTED unless they say otherwise.
}

// oldestVersion is PostgreSQL 14, as server_version_num gives it.
const oldestVersion = 140000

// probe checks the server, and finds out how to talk to it.
func probe(ctx context.Context, conn *pgconn.PgConn) (server, error) {
	result := conn.ExecParams(ctx, `SELECT pg_backend_pid(), current_setting('server_version_num'),
		current_setting('server_encoding'), current_setting('default_transaction_isolation')`, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return server{}, result.Err
	}
	row := result.Rows[0]
	backend, version, encoding, isolation := string(row[0]), string(row[1]), string(row[2]), string(row[3])
	var number int
	if _, err := fmt.Sscan(version, &number); err != nil || number < oldestVersion {
		return server{}, fmt.Errorf("the server has the version %s, and the queue needs PostgreSQL 14 or later", version)
	}
	if encoding != "UTF8" {
		return server{}, fmt.Errorf("the database has the encoding %s, which cannot hold every text; "+
			"create one with ENCODING 'UTF8'", encoding)
	}
	// A pooler makes up the process id that it gives its client.
	return server{pooled: backend != fmt.Sprint(conn.PID()), strictIsolation: isolation != "read committed"}, nil
}

// Package sqlfactory opens SQL Server pools from connection strings that mean what they mean in .NET.
// A pool reads its string, and the secrets in it, afresh for each connection, so it can live as long
// as the process while passwords rotate and settings change.
package sqlfactory

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/work"
)

// Resolver returns text with its $$name$$ placeholders replaced.
type Resolver = func(ctx context.Context, text string) (string, error)

// Config describes a [Pool]. Only ConnectionString is required.
type Config struct {
	Name string // Names the database in logs and errors. Empty means "the database".

	// ConnectionString returns the string as written, placeholders and all. It is called whenever a
	// connection leaves the pool, so it must be quick. See [Fixed].
	ConnectionString func() string
	// Resolve is given each value of the string. Nil leaves values as they are.
	Resolve Resolver
	// Refresh is Resolve past any cache. It is called after a refused login. Nil means no second try.
	Refresh Resolver
	// Credential returns the credential for a token login, and should cache it. Nil refuses such logins.
	Credential func(Identity) (azcore.TokenCredential, error)

	Retry     sqlretry.Config // Its timeouts default to the connection string's.
	Telemetry work.Telemetry
	Observe   bool // Gives Telemetry a span and a duration for each command.
}

// Fixed returns a [Config.ConnectionString] that never changes.
func Fixed(connectionString string) func() string { return func() string { return connectionString } }

// Pool is one database. Run commands on it with package sqlretry, or take the *sql.DB from SQL.
// It is safe for concurrent use.
type Pool struct {
	*sqlretry.DB
	connector *connector
	probed    atomic.Bool
}

// Open returns a Pool. It fetches no secret and does not connect, and a bad connection string is
// reported by [Pool.Probe] or the first command, since it may yet be corrected.
func Open(cfg Config) (_ *Pool, err error) {
	if cfg.ConnectionString == nil {
		return nil, errors.New("sqlfactory: ConnectionString is nil; set it, for example to sqlfactory.Fixed(text)")
	}
	cfg.Name = cmp.Or(cfg.Name, "the database")
	c := &connector{cfg: cfg}
	if cfg.Observe {
		c.observer, err = newObserver(cfg.Telemetry)
		if err != nil {
			return nil, err
		}
	}
	retry := cfg.Retry
	retry.Telemetry = retry.Telemetry.Or(cfg.Telemetry)
	retry.Telemetry.Logger = retry.Telemetry.Log().With("db", cfg.Name)
	retry.PoolTimeouts = func() (connect, command time.Duration) {
		if o := c.current.Load(); o != nil {
			// A login has its own timeout, with a better error, so it should end first.
			return o.connectTimeout + time.Second, o.commandTimeout
		}
		return 0, 0
	}
	c.pool = sql.OpenDB(c)
	c.pool.SetMaxOpenConns(defaultMaxPool)
	// The limit should hold from the first command. A string with secrets has to wait for the first login.
	_, _ = c.load(context.Background(), c.text(), func(context.Context, string) (string, error) {
		return "", errors.ErrUnsupported
	})
	db, err := sqlretry.New(c.pool, retry)
	if err != nil {
		return nil, errors.Join(err, c.pool.Close())
	}
	return &Pool{DB: db, connector: c}, nil
}

// Name returns the name that the pool was given.
func (p *Pool) Name() string { return p.connector.cfg.Name }

// Close closes the connections, once the commands that have started are done.
func (p *Pool) Close() error { return p.SQL().Close() }

// Probe logs in and logs who it is, and opens the pool's Min Pool Size. It makes one try, so that a
// bad setting fails fast. Once it has passed, it does nothing.
func (p *Pool) Probe(ctx context.Context) error {
	if p.probed.Load() {
		return nil
	}
	conn, err := p.SQL().Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	c := p.connector
	o := c.current.Load()
	answer, cancel := context.WithTimeout(ctx, o.connectTimeout)
	defer cancel()
	var user string
	if err := conn.QueryRowContext(answer, "SELECT CONCAT(CURRENT_USER, '/', SYSTEM_USER)").Scan(&user); err != nil {
		return fmt.Errorf("sqlfactory: probe %s: %w", c.describe(o), err)
	}
	for stats := p.SQL().Stats(); o.pooling && stats.OpenConnections < o.minPool; stats = p.SQL().Stats() {
		extra, err := p.SQL().Conn(ctx)
		if err != nil {
			return err
		}
		defer extra.Close()
	}
	c.cfg.Telemetry.Log().InfoContext(ctx, "connected to SQL Server", "db", c.cfg.Name,
		"server", o.values[keyServer], "database", o.values[keyDatabase], "user", user, "max_pool_size", o.maxPool)
	p.probed.Store(true)
	return nil
}

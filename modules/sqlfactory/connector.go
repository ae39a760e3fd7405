package sqlfactory

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/work"
)

// idleLife is how long an unused connection is kept, as in SqlClient.
const idleLife = 4 * time.Minute

const loginFailed = 18456

// connector reads the connection string afresh for each connection.
type connector struct {
	cfg      Config
	pool     *sql.DB
	observer *observer
	reserved int // If it is not zero, the pool is a reserve of that many connections.

	failedOver atomic.Bool // The Failover Partner answered last.

	mu      sync.Mutex // Orders the changes to the pool's limits.
	current atomic.Pointer[options]
}

func (c *connector) Driver() driver.Driver { return poolDriver{Driver: &mssql.Driver{}, connector: c} }

// Connect guards against the Config's callbacks, since database/sql also calls it on a goroutine of its own.
func (c *connector) Connect(ctx context.Context) (conn driver.Conn, err error) {
	err = work.Isolate(func() (err error) {
		conn, err = c.connect(ctx)
		return err
	})
	return conn, err
}

// text returns the connection string as written. If the callback fails it returns "", and Connect says why.
func (c *connector) text() (text string) {
	_ = work.Isolate(func() error {
		text = c.cfg.ConnectionString()
		return nil
	})
	return text
}

func (c *connector) connect(ctx context.Context) (driver.Conn, error) {
	text := c.cfg.ConnectionString()
	o, err := c.load(ctx, text, c.cfg.Resolve)
	if err != nil {
		return nil, err
	}
	raw, err := c.login(ctx, o)
	// A rotated secret is cached for hours; a refused login is the sign to fetch it now.
	if c.cfg.Refresh != nil && (sqlretry.HasNumber(err, loginFailed) || err != nil && o.identity.Secret != "") {
		if fresh, loadErr := c.load(ctx, text, c.cfg.Refresh); loadErr == nil && fresh != o {
			o = fresh
			raw, err = c.login(ctx, o)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("sqlfactory: connect to %s: %w", c.describe(o), err)
	}
	return &Conn{Conn: raw, connector: c, text: text, options: o}, nil
}

// load returns the options that text now stands for, and makes the pool follow them.
func (c *connector) load(ctx context.Context, text string, resolve Resolver) (*options, error) {
	v, err := readValues(ctx, text, resolve)
	if err != nil {
		return nil, fmt.Errorf("sqlfactory: the connection string of %s: %w", c.cfg.Name, err)
	}
	if o := c.current.Load(); o != nil && maps.Equal(o.values, v) {
		return o, nil
	}
	c.cfg.Telemetry.Secrets.Add(v[keyPassword])
	c.cfg.Telemetry.Secrets.Add(v[keyAadCertificate])
	o, err := readOptions(v)
	if err != nil {
		return nil, fmt.Errorf("sqlfactory: the connection string of %s: %w", c.cfg.Name, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if same := c.current.Load(); same != nil && maps.Equal(same.values, v) {
		return same, nil
	}
	c.current.Store(o)
	idle, life := o.maxPool, idleLife
	if !o.pooling {
		idle = 0
	}
	if o.minPool > 0 {
		life = 0 // database/sql has no floor, so a pool that needs one keeps all that it opens.
	}
	size := o.maxPool
	if c.reserved > 0 {
		size, idle = c.reserved, c.reserved
	}
	c.pool.SetMaxOpenConns(size)
	c.pool.SetMaxIdleConns(idle)
	c.pool.SetConnMaxIdleTime(life)
	c.pool.SetConnMaxLifetime(o.lifetime)
	return o, nil
}

func (c *connector) describe(o *options) string {
	return fmt.Sprintf("%s (database %q on server %q)", c.cfg.Name, o.values[keyDatabase], o.values[keyServer])
}

// Conn is the driver's connection as [sql.Conn.Raw] hands it over.
type Conn struct {
	*mssql.Conn
	connector *connector
	text      string
	options   *options
}

// ResetSession retires a connection whose connection string has changed, before it is used again.
func (c *Conn) ResetSession(ctx context.Context) error {
	if c.options != c.connector.current.Load() || c.text != c.connector.text() {
		return driver.ErrBadConn
	}
	return c.Conn.ResetSession(ctx)
}

// PrepareContext is how database/sql sends each command to this driver, so commands are observed here.
func (c *Conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	stmt, err := c.Conn.PrepareContext(ctx, query)
	if command, ok := stmt.(*mssql.Stmt); ok && err == nil && c.connector.observer != nil {
		return observedStmt{command, c}, nil
	}
	return stmt, err
}

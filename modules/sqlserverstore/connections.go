package sqlserverstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlretry"
)

// MaxConnections is the most connections that a store uses for itself, whatever the slot count.
const MaxConnections = 4

// connections lends connections for the store's own batches, so that handlers which use up the program's pool
// cannot hold up a renewal.
//
// Beside a pool of sqlfactory it opens a pool of its own. Of any other pool it cannot learn how to log in,
// so it borrows from it, and holds on to one connection as a spare.
type connections struct {
	pool  *sql.DB
	owned bool
	turns chan struct{} // One for each connection in use.
	plain chan struct{} // One for each of them that is not urgent.

	// spare has the spare connection while nobody uses it. Only one call that is not urgent may queue for it.
	spare      chan *sql.Conn
	plainSpare chan struct{}

	mu     sync.Mutex
	closed bool
}

func newConnections(db *sql.DB) *connections {
	c := &connections{
		pool: db, turns: make(chan struct{}, MaxConnections), plain: make(chan struct{}, MaxConnections-1),
		spare: make(chan *sql.Conn, 1), plainSpare: make(chan struct{}, 1),
	}
	if reserve := sqlfactory.Reserve(db, MaxConnections); reserve != nil {
		c.pool, c.owned = reserve, true
	}
	return c
}

// run sends a batch in a transaction of its own. The engine repeats it if need be.
func (s *Store) run(ctx context.Context, b *batch) error {
	var sendErr error
	err := s.connections.use(ctx, b.urgent, func(conn *sql.Conn) error {
		sendErr = b.send(ctx, conn)
		return sendErr
	})
	switch {
	case err == nil:
		return nil
	case sendErr == nil:
		return markBusy(err)
	case sqlretry.HasNumber(err, errDeadlock):
		s.cfg.Telemetry.Log().WarnContext(ctx, "a batch of the queue lost a deadlock, and will be retried", s.cfg.Telemetry.ErrorAttr(err))
	}
	return b.classify(err)
}

// use calls fn with a connection, and throws that away if fn's error leaves any doubt about it.
func (c *connections) use(ctx context.Context, urgent bool, fn func(*sql.Conn) error) error {
	if !urgent {
		if err := enter(ctx, c.plain); err != nil {
			return err
		}
		defer leave(c.plain)
	}
	if err := enter(ctx, c.turns); err != nil {
		return err
	}
	defer leave(c.turns)
	conn, err := c.acquire(ctx, urgent)
	if err != nil {
		return err
	}

	err = fn(conn)
	if err == nil || refusalIn(err) != nil {
		c.release(conn)
		return err
	}
	// A server that has confirmed a cancellation is slow, and not lost.
	lost := sqlretry.NeedsNewConnection(err) || !alive(conn)
	discard(conn)
	if lost {
		c.dropSpare()
		discardIdle(ctx, c.pool)
	}
	return err
}

// useOnce calls fn with a connection that is thrown away afterwards.
func (c *connections) useOnce(ctx context.Context, fn func(*sql.Conn) error) error {
	conn, err := c.acquire(ctx, false)
	if err != nil {
		return markBusy(err)
	}
	defer discard(conn)
	return markBusy(fn(conn))
}

func enter(ctx context.Context, turns chan struct{}) error {
	select {
	case turns <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func leave(turns chan struct{}) { <-turns }

// glance is how long a call waits for a borrowed connection before it looks for the spare.
const glance = 20 * time.Millisecond

func (c *connections) acquire(ctx context.Context, urgent bool) (*sql.Conn, error) {
	if c.isClosed() {
		return nil, errors.New("sqlserverstore: the store is closed")
	}
	if c.owned {
		return c.pool.Conn(ctx)
	}
	type answer struct {
		conn *sql.Conn
		err  error
	}
	asking, stop := context.WithCancel(ctx)
	defer stop()
	answers := make(chan answer, 1)
	go func() {
		conn, err := c.pool.Conn(asking)
		answers <- answer{conn, err}
	}()

	glances := time.NewTicker(glance)
	defer glances.Stop()
	var spare chan *sql.Conn // Nil until the call may take the spare.
	var turn chan struct{}
	for {
		select {
		case got := <-answers:
			return got.conn, got.err
		case <-glances.C:
			if spare != nil || !exhausted(c.pool) {
				continue
			}
			if urgent {
				spare = c.spare
			} else {
				turn = c.plainSpare
			}
		case turn <- struct{}{}:
			defer leave(c.plainSpare)
			turn, spare = nil, c.spare
		case conn := <-spare:
			stop()
			if late := <-answers; late.err == nil {
				_ = late.conn.Close()
			}
			return conn, nil
		}
	}
}

func exhausted(pool *sql.DB) bool {
	stats := pool.Stats()
	return stats.MaxOpenConnections > 0 && stats.InUse >= stats.MaxOpenConnections
}

// release makes a borrowed connection the spare, and gives the previous spare back. So the pool still retires
// each of them when its lifetime is over. A pool without a limit needs no spare, and a pool of one cannot give it.
func (c *connections) release(conn *sql.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.giveBackSpare()
	if c.owned || c.closed || c.pool.Stats().MaxOpenConnections < 2 {
		_ = conn.Close()
		return
	}
	c.spare <- conn
}

func (c *connections) giveBackSpare() {
	select {
	case conn := <-c.spare:
		_ = conn.Close()
	default:
	}
}

func (c *connections) dropSpare() {
	select {
	case conn := <-c.spare:
		discard(conn)
	default:
	}
}

func (c *connections) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

func (c *connections) close() error {
	c.mu.Lock()
	c.closed = true
	c.giveBackSpare()
	c.mu.Unlock()
	if c.owned {
		return c.pool.Close()
	}
	return nil
}

// discard closes a connection for good, in place of returning it to its pool.
func discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
	_ = conn.Close()
}

// discardIdle throws away a pool's idle connections. What has broken one, silenced it or left it on a former
// primary has most likely done the same to them.
func discardIdle(ctx context.Context, pool *sql.DB) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), glance)
	defer cancel()
	for range pool.Stats().Idle {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return
		}
		discard(conn)
	}
}

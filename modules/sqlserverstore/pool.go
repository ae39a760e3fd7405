package sqlserverstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// MaxConnections is the most connections that a store uses for itself, whatever the slot count.
const MaxConnections = 4

// borrower makes a small private pool from the connections of the program's pool, which knows how to
// log in. That pool's limit is raised by one for each, so neither side can starve the other.
type borrower struct {
	source *sql.DB
	// breaks counts connections that fell silent. What silenced one has usually silenced the idle ones too.
	breaks atomic.Int64

	mu                    sync.Mutex
	size, borrowed, limit int // The source's own limit, and what it has been raised by and to.
}

func (b *borrower) privatePool() *sql.DB {
	pool := sql.OpenDB(b)
	pool.SetMaxOpenConns(MaxConnections)
	pool.SetMaxIdleConns(MaxConnections)
	pool.SetConnMaxIdleTime(2 * time.Minute)
	return pool
}

func (b *borrower) Driver() driver.Driver { return b.source.Driver() }

// resize returns the source's own limit, which its owner may have changed since; 0 means none.
func (b *borrower) resize(change int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if limit := b.source.Stats().MaxOpenConnections; limit != b.limit {
		b.size, b.limit = limit, limit
	}
	if b.borrowed += change; b.size > 0 {
		b.limit = b.size + b.borrowed
		b.source.SetMaxOpenConns(b.limit)
	}
	return b.size
}

// serverConn is what database/sql uses of a go-mssqldb connection.
type serverConn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ConnBeginTx
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

type borrowed struct {
	serverConn
	giveBack func()
	breaks   *atomic.Int64
	born     int64 // The count of breaks when it was borrowed.
}

func (c borrowed) ResetSession(ctx context.Context) error {
	if c.breaks.Load() != c.born {
		return driver.ErrBadConn
	}
	return c.serverConn.ResetSession(ctx)
}

func (c borrowed) Close() error {
	c.giveBack()
	return nil
}

func (b *borrower) Connect(ctx context.Context) (driver.Conn, error) {
	b.resize(+1)
	conn, err := b.source.Conn(ctx)
	if err != nil {
		b.resize(-1)
		return nil, err
	}
	b.resize(0) // A sqlfactory pool may learn its limit at a login.
	lent, done, returned := make(chan any), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(returned)
		// The driver's connection may be used only while Raw runs. Afterwards it is thrown away,
		// so that the store's SET options never reach the program.
		_ = conn.Raw(func(raw any) error {
			lent <- raw
			<-done
			b.resize(-1)
			return driver.ErrBadConn
		})
	}()
	giveBack := func() {
		close(done)
		<-returned
	}
	raw := <-lent
	server, ok := raw.(serverConn)
	if !ok {
		giveBack()
		return nil, refusal{fmt.Errorf("the pool's connections are %T; open it with go-mssqldb's \"sqlserver\" driver", raw)}
	}
	return borrowed{server, giveBack, &b.breaks, b.breaks.Load()}, nil
}
